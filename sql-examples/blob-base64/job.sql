-- A BLOB arrives as BYTES. Base64 makes it fit a text format.
SET 'execution.runtime-mode' = 'batch';

CREATE TABLE attachments (id INT, file_name STRING, content BYTES) WITH (
  'connector' = 'hana', 'url' = 'jdbc:sap://127.0.0.1:30015?currentschema=SAPHANA',
  'username' = 'CDC_USER', 'password.env' = 'HANA_PASSWORD', 'table-name' = 'ATTACHMENTS'
);

SELECT id, file_name, TO_BASE64(content) AS base64 FROM attachments ORDER BY id;
