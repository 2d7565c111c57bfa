//! What becomes of each key that SAP's drivers take in a URL: it is honoured, has no effect, or is refused for a reason.

pub enum Use {
    /// It is this option.
    Option(&'static str),
    /// Its `true` and its `false` are these values of an option.
    Flag(&'static str, [&'static str; 2]),
    /// It sets a session variable.
    Variable,
    /// It says something of TLS, which the URL's reader puts together.
    Tls,
    /// It tunes SAP's driver, and says nothing about the rows or about safety.
    NoEffect,
    /// These values ask for what happens anyway. Any other is refused, for this reason.
    Only(&'static [&'static str], &'static str),
}

const CHANGES_VALUES: &str = "Remove it: values are read exactly as they are stored.";
const SAME_ROWS: &str = "Jobs share their captures, so all must see the same rows. Remove it, and set it as a parameter of the user in HANA.";
const NO_KEY_STORE: &str = "To log in with a certificate, name PEM files in 'x509.cert-file' and 'x509.key-file'. A client certificate in TLS itself needs 'transport' = 'odbc' and 'odbc.dsn'.";
const ODBC_ONLY: &str =
    "Only SAP's driver can do that: set it in a data source, and use 'transport' = 'odbc' with 'odbc.dsn'.";
const FIXED_TLS: &str =
    "Remove it: TLS is version 1.2 or 1.3, with modern ciphers only, and it names the host that it wants.";
pub const VARIABLE: &str = "sessionVariable:";

/// The names, separated by spaces. Those that begin with `ssl` are the spelling of SAP's other drivers.
#[rustfmt::skip]
const KEYS: &[(&str, Use)] = &[
    ("databaseName", Use::Option("database-name")),
    ("currentschema", Use::Option("schema-name")),
    ("instanceNumber", Use::Option("instance-number")),
    ("user", Use::Option("username")),
    ("key", Use::Option("odbc.user-store-key")),
    ("authenticationMethods", Use::Option("login.methods")),
    ("authenticationX509", Use::Option("x509.cert-file")),
    ("hostNameInCertificate sslHostNameInCertificate", Use::Option("tls.server-name")),
    ("sniHostname sslSNIHostname", Use::Option("tls.sni-name")),
    ("trustStore sslTrustStore", Use::Option("tls.ca-file")),
    ("connectTimeout", Use::Option("connect.timeout")),
    ("communicationTimeout", Use::Option("socket.timeout")),
    ("compress", Use::Option("compression")),
    ("sessionVariable:APPLICATION", Use::Option("application-name")),
    ("proxyHostname", Use::Option("proxy.hostname")),
    ("proxyPort", Use::Option("proxy.port")),
    ("proxyUserName", Use::Option("proxy.username")),
    ("proxyHttp", Use::Flag("proxy.type", ["http", "socks5"])),
    ("disableCloudRedirect", Use::Flag("connect.cloud-redirect", ["false", "true"])),
    ("encrypt validateCertificate sslValidateCertificate", Use::Tls),
    ("reconnect allowReconnectOnSelect connDownRollbackError autocommit isolation readOnly holdability cursorHoldabilityType", Use::NoEffect),
    ("distribution ignoreTopology networkGroup routeDirectExecute secondarySessionFallback statementRoutingFailureBackoff statementRoutingWarnings", Use::NoEffect),
    ("packetSize packetSizeLimit packetCaching prefetch allowLocalCompress nonBlockingIO splitBatchCommands transactionalLobs", Use::NoEffect),
    ("statementCacheSize deferredPrepared delayedPrepare maxLazyDroppedStatements closeHandlesByCleaner closeHandlesOnFinalize", Use::NoEffect),
    ("pooling poolingCheck maxPoolSize maxPooledIdleTime connectionLifetime nodeConnectTimeout resolveHostName latency", Use::NoEffect),
    ("keepAlive keepAliveCount keepAliveIdle keepAliveInterval tcpKeepAliveCount tcpKeepAliveIdle tcpKeepAliveInterval tcpUserTimeout tcpQuickAck tcpSynCnt", Use::NoEffect),
    ("timeZonePerObject emptyTimestampIsNull isoTimestampOutput timestampPadding spatialTypes vectorOutputType dataTruncationError allowFetchWarnings", Use::NoEffect),
    ("traceFile traceOptions traceSize webSocketPingTimeout trustStoreType keyStoreType sslCryptoProvider", Use::NoEffect),
    ("sessionVariable:APPLICATIONVERSION sessionVariable:APPLICATIONSOURCE sessionVariable:APPLICATIONCOMPONENT sessionVariable:APPLICATIONCOMPONENTTYPE", Use::NoEffect),
    ("abapVarCharMode chopBlanks chopBlanksInput", Use::Only(&["false", "0"], CHANGES_VALUES)),
    ("siteType", Use::Only(&["primary"], "Remove it: capture writes, and must read what is committed now, so it needs the primary site.")),
    ("sslMinProtocolVersion", Use::Only(&["default", "tls10", "tls11", "tls12"], FIXED_TLS)),
    ("sslMaxProtocolVersion", Use::Only(&["max", "default", "tls13"], FIXED_TLS)),
    ("sslSNIRequest", Use::Only(&["true"], FIXED_TLS)),
    ("sslUseDefaultTrustStore", Use::Only(&["true"], "Name the authorities in 'tls.ca-file' instead.")),
    ("keyStore sslKeyStore", Use::Only(&[], NO_KEY_STORE)),
    ("cseKeyStoreFileName webSocketURL proxyScpAccount bindAddress", Use::Only(&[], ODBC_ONLY)),
    ("virtualHostName", Use::Only(&[], "It chooses a user store of SAP's driver. Remove it, or use 'transport' = 'odbc' with 'odbc.user-store-key'.")),
    ("locale applicationUser", Use::Only(&[], SAME_ROWS)),
];

pub fn find(key: &str) -> Option<&'static Use> {
    let listed = KEYS.iter().find(|(names, _)| names.split(' ').any(|name| name.eq_ignore_ascii_case(key)));
    let is_variable = key.get(..VARIABLE.len()).is_some_and(|start| start.eq_ignore_ascii_case(VARIABLE));
    listed.map(|(_, used)| used).or(is_variable.then_some(&Use::Variable))
}

pub fn names() -> impl Iterator<Item = &'static str> {
    KEYS.iter().flat_map(|(names, _)| names.split(' '))
}
