-- SAP's sales orders as people read them, with no DDL: real dates and amounts, and each status
-- code's text from SAP's own table of texts.
SET 'execution.runtime-mode' = 'batch';
LOAD MODULE sap;

CREATE CATALOG hana WITH (
  'type' = 'hana', 'hostname' = '127.0.0.1', 'port' = '30015',
  'username' = 'CDC_USER', 'password.env' = 'HANA_PASSWORD'
);

SELECT SAP_ALPHA_OUT(o.VBELN) AS order_number,
       SAP_TIMESTAMP(o.ERDAT, o.ERZET) AS created,
       SAP_AMOUNT(o.NETWR, x.CURRDEC) AS net_value,
       o.WAERK AS currency,
       COALESCE(t.DDTEXT, o.GBSTK) AS status
FROM hana.SAPHANA.VBAK AS o
LEFT JOIN hana.SAPHANA.TCURX AS x ON x.CURRKEY = o.WAERK
LEFT JOIN hana.SAPHANA.DD07T AS t
  ON t.DOMNAME = 'STATV' AND t.DDLANGUAGE = 'E' AND t.DOMVALUE_L = o.GBSTK
WHERE o.MANDT = '100'
ORDER BY order_number;
