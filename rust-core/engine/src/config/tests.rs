use std::time::Duration;

use proptest::{
    collection::vec,
    prelude::*,
    sample::select,
    test_runner::{Config as Cases, RngSeed},
};

use super::{Config, Connect, Dialect, OPTION_NAMES, Startup};
use crate::model::{Class, Result};

type Pairs<'a> = &'a [(&'a str, &'a str)];

const LOGIN: [(&str, &str); 2] = [("username", "cdc"), ("password", "S3cret")];

fn bare(pairs: Pairs<'_>) -> Result<Config> {
    let raw = pairs.iter().map(|(key, value)| (key.to_string(), value.to_string()));
    Config::new(&raw.collect(), false, Dialect::Sql)
}

/// With a login, and with a host unless there is a URL.
fn config(pairs: Pairs<'_>) -> Result<Config> {
    let host = [("hostname", "localhost")];
    let has_url = pairs.iter().any(|(key, _)| *key == "url");
    bare(&[&LOGIN, &host[usize::from(has_url)..], pairs].concat())
}

fn connect(pairs: Pairs<'_>) -> Connect {
    config(pairs).unwrap().connect
}

#[track_caller]
fn assert_refused(outcome: Result<Config>, words: &str) {
    let error = outcome.map(drop).expect_err(words);
    assert_eq!(error.class, Class::Stop);
    assert!(error.message.contains(words) && !error.message.contains("S3cret"), "{words:?}: {error}");
}

/// Hosts, tenant, schema and trust.
fn target(pairs: Pairs<'_>) -> String {
    let config = config(&[pairs, &[("transport", "odbc")]].concat()).unwrap();
    let Connect { settings, trust, .. } = config.connect;
    let hosts = Vec::from_iter(settings.addresses.iter().map(ToString::to_string));
    let trust = trust.map(|trust| format!("{trust:?}"));
    let rest = [settings.database, config.schema, trust].map(|part| part.unwrap_or("-".to_owned()));
    format!("{} {}", hosts.join(","), rest.join(" "))
}

#[test]
fn urls_as_people_write_them() {
    for (url, expected) in [
        ("jdbc:sap://db", "db:30015 - - System"),
        ("jdbc:sap://db:39015/", "db:39015 - - System"),
        (" JDBC:SAP://DB:39015 \r\n", "db:39015 - - System"),
        ("jdbc:sap://db:30015?currentschema=SAPHANA", "db:30015 - SAPHANA System"),
        ("jdbc:sap://db:30013/?databaseName=hxe&currentSchema=S&", "db:30013 HXE S System"),
        ("jdbc:sap://db:30013/?DATABASENAME = HXE; reconnect=true", "db:30013 HXE - System"),
        ("jdbc:sap://db:30013/HXE", "db:30013 HXE - System"),
        ("jdbc:sap://db/?currentschema=%22my%20%2FBIC%22", "db:30015 - \"my /BIC\" System"),
        ("jdbc:sap://a:1;b:2; c/", "a:1,b:2,c:30015 - - System"),
        ("jdbc:sap://a:1,b:2;", "a:1,b:2 - - System"),
        ("jdbc:sap://db/?instanceNumber=02", "db:30215 - - System"),
        ("jdbc:sap://db/?instanceNumber=90&databaseName=HXE", "db:39013 HXE - System"),
        ("jdbc:sap://[2001:db8::1]:39015", "[2001:db8::1]:39015 - - System"),
        (
            "jdbc:sap://id.hana.eu10.hanacloud.ondemand.com?encrypt=true",
            "id.hana.eu10.hanacloud.ondemand.com:443 - - System",
        ),
        ("jdbc:sap://db?encrypt=TRUE&validateCertificate=false", "db:30015 - - Anyone"),
        ("jdbc:sap://db?validateCertificate=false", "db:30015 - - Anyone"),
        ("jdbc:sap://db?encrypt=false&validateCertificate=true", "db:30015 - - -"),
        ("jdbc:sap://db?trustStore=/ca.pem", "db:30015 - - File(\"/ca.pem\")"),
        ("jdbc:sap://localhost;127.0.0.2;[::1]", "localhost:30015,127.0.0.2:30015,[::1]:30015 - - -"),
        ("jdbc:sap://localhost?encrypt=true", "localhost:30015 - - System"),
        ("jdbc:sap://localhost;db", "localhost:30015,db:30015 - - System"),
    ] {
        assert_eq!(target(&[("url", url)]), expected, "{url}");
    }
}

#[test]
fn a_bad_url_names_the_option_and_never_shows_a_password() {
    for (url, words) in [
        ("", "'url' must not be empty"),
        ("db:30015", "'url' must start with jdbc:sap://"),
        ("jdbc:postgresql://db", "'url' must start with jdbc:sap://"),
        ("jdbc:sap://", "'url' has a host or port"),
        ("jdbc:sap://db:0", "'url' has a host or port"),
        ("jdbc:sap://db:65536", "'url' has a host or port"),
        ("jdbc:sap://<host>:<port>", "'url' has a host or port"),
        ("jdbc:sap://db:1;databaseName=HXE", "'url' has a host or port"),
        ("jdbc:sap://db/databaseName=HXE", "'url' needs a question mark"),
        ("jdbc:sap://db?encrypt", "'url' has a key without a value"),
        ("jdbc:sap://db?encrypt=yes", "true or false for encrypt"),
        ("jdbc:sap://db?curentschema=S", "currentschema"),
        ("jdbc:sap://db?instanceNumber=100", "'url: instanceNumber' must be a whole number"),
        ("jdbc:sap://db?user=cdc&PASSWORD=S3cret", "'url' holds a password"),
        ("jdbc:sap://db?password = S3cret", "'url' holds a password"),
        ("jdbc:sap://cdc:S3cret@db", "'url' holds a password"),
        ("jdbc:sap://db?trustStore=/no/such.jks", "keytool"),
        (&format!("jdbc:sap://{}", "a".repeat(9000)), "'url' is longer"),
    ] {
        assert_refused(config(&[("url", url)]), words);
    }
}

#[test]
fn a_key_of_saps_is_honoured_or_idle_or_refused_for_a_reason() {
    let tuning = "nonBlockingIO=false&timeZonePerObject=false&packetSize=130000&closeHandlesByCleaner=false&transactionalLobs=false\
        &maxLazyDroppedStatements=100&statementCacheSize=500&deferredPrepared=true&ignoreTopology=true&siteType=PRIMARY&chopBlanks=false";
    assert_eq!(config(&[("url", &format!("jdbc:sap://db?{tuning}"))]).unwrap().idle_options.len(), 11);
    let url = "jdbc:sap://localhost?proxyHostName=gate&proxyPort=3128&proxyHttp=true&disableCloudRedirect=true&sniHostname=db&authenticationMethods=LDAP";
    let settings = connect(&[("url", url)]).settings;
    let proxy = settings.proxy.as_ref().unwrap();
    assert_eq!(
        (proxy.address.to_string().as_str(), proxy.is_http, settings.asks_for_redirect),
        ("gate:3128", true, false)
    );
    assert_eq!(settings.offered_methods(), [hana_wire::Method::Ldap]);
    assert!(connect(&[("proxy.hostname", "gate")]).trust.is_some(), "behind a proxy, loopback is another machine");
    for (keys, words) in [
        ("siteType=SECONDARY", "primary site"),
        ("abapVarCharMode=true", "exactly as they are stored"),
        ("sessionVariable:CDS_CLIENT=100&sessionvariable:cds_client=200", "two values"),
        ("keyStore=/own.jks", "'x509.cert-file'"),
        ("webSocketURL=/service/1", "'transport' = 'odbc'"),
        ("sslMinProtocolVersion=TLS13", "version 1.2 or 1.3"),
        ("key=CDC", "needs 'transport' = 'odbc'"),
        ("proxyHostname=gate&proxyPassword=S3cret", "'proxy.password'"),
        ("proxyHostname=gate&proxyUserName=u", "'proxy.password'"),
        ("proxyPort=1", "needs 'proxy.hostname'"),
        ("authenticationMethods=ldap&encrypt=false", "leaves no way to log in"),
        ("authenticationX509=-----BEGIN S3cret", "holds a password or a key"),
        ("hostNameInCertificate=a b", "must be a host's name"),
    ] {
        assert_refused(config(&[("url", &format!("jdbc:sap://db?{keys}"))]), words);
    }
    assert_refused(config(&[("proxy.hostname", "http://u:S3cret@gate")]), "must be one host");
}

#[test]
fn a_token_is_read_as_it_was_saved() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let saved = |text: &str, more: Pairs<'_>| {
        std::fs::write(&file, text).unwrap();
        bare(&[&[("hostname", "localhost"), ("jwt.file", file.path().to_str().unwrap())], more].concat())
    };
    for text in ["ey1.ey2.S3cret", "\u{feff}ey1.ey2.S3cret\r\n", "Bearer ey1.ey2.S3cret", " ey1.e\ny2.S3\r\ncret\n"] {
        let config = saved(text, &[]).unwrap();
        assert!(!format!("{config:?}").contains("S3cret"));
        assert_eq!(
            config.connect.settings.credential,
            hana_wire::Credential::Token(hana_wire::Secret("ey1.ey2.S3cret".into()))
        );
    }
    for text in ["", "S3cret", r#"{"access_token": "ey1.ey2.S3cret"}"#, "a.b.S3cret\na.b.c"] {
        assert_refused(saved(text, &[]), "does not hold one JWT");
    }
    assert_refused(saved("a.b.c", &[LOGIN[0]]), "Remove 'username'");
    assert_refused(saved("a.b.c", &[LOGIN[1]]), "only one of 'password' and 'jwt.file'");
    assert_refused(saved("a.b.c", &[("transport", "odbc")]), "needs 'transport' = 'native'");
}

#[test]
fn options_and_a_url_may_agree_but_not_differ() {
    let url = ("url", "jdbc:sap://db:39013/?databaseName=HXE&currentschema=S&user=CDC&encrypt=true");
    let agreeing = [url, ("hostname", "DB"), ("port", "39013"), ("database", "hxe"), ("tls.mode", "require")];
    assert_eq!(target(&agreeing), "db:39013 HXE S Anyone");
    for (option, words) in [
        (("hostname", "other"), "different hosts"),
        (("port", "1"), "'port' differs"),
        (("schema", "T"), "'schema' and 'url: currentschema'"),
        (("username", "other"), "'username' and 'url: user'"),
        (("tls.mode", "disable"), "'tls.mode' and 'url: encrypt'"),
    ] {
        assert_refused(config(&[url, option]), words);
    }
    let checked = ("url", "jdbc:sap://db?validateCertificate=true");
    assert_refused(config(&[checked, ("tls.mode", "require")]), "'tls.mode' and 'url: validateCertificate'");
}

#[test]
fn offsets_and_long_durations_as_java_writes_them() {
    let zone = |text| super::time_zone(text).map(|zone| zone.to_fixed_offset().unwrap().seconds() / 60);
    assert_eq!(["+08:00", "+0800", "GMT+8", "utc+8:00", "+08"].map(zone), [Some(480); 5]);
    assert_eq!(["-03:30", "Z", "+01:99", "+"].map(zone), [Some(-210), Some(0), None, None]);
    let capture = config(&[("hostname", "db"), ("capture.retention", "5184000000")]).unwrap().capture;
    assert_eq!(capture.retention.as_secs(), 60 * 86_400);
}

#[test]
fn names_from_published_guides_work_in_any_case() {
    let config = config(&[
        ("Database", " hxe "),
        ("schema", "S"),
        ("startup-mode", "Initial_Snapshot"),
        ("split.size", "8096"),
        ("scan.fetch-size", "500"),
        ("fetch.size", "500"),
        ("slot-name", "flink"),
        ("heartbeat-interval", "10s"),
        ("heartbeat.interval", "10000"),
        ("driver", "com.sap.db.jdbc.Driver"),
    ])
    .unwrap();
    assert_eq!((config.connect.settings.database.as_deref(), config.schema.as_deref()), (Some("HXE"), Some("S")));
    assert_eq!((config.startup, config.chunk_rows, config.fetch_rows), (Startup::Initial, 8096, 500));
    assert_eq!((config.capture.slot_name.as_deref(), config.heartbeat_interval.as_secs()), (Some("flink"), 10));
    assert_eq!(config.idle_options, ["driver"]);
}

#[test]
fn durations_as_people_write_them() {
    for text in ["90000", "90000 ms", "90s", "90 S", "90 sec", "90 seconds", "1.5 min", "1m30s", "PT1M30S"] {
        assert_eq!(connect(&[("connect.timeout", text)]).settings.connect_timeout, Duration::from_secs(90), "{text}");
    }
    for text in ["", "-1", "-1 s", "soon", "1 month", "99999 d"] {
        assert_refused(config(&[("connect.timeout", text)]), "'connect.timeout' must be a duration");
    }
}

#[test]
fn the_shorter_timeout_holds() {
    let seconds = |pairs| connect(pairs).settings.timeout.map(|timeout| timeout.as_secs());
    assert_eq!(seconds(&[]), Some(600));
    assert_eq!(seconds(&[("socket.timeout", "0")]), None);
    assert_eq!(seconds(&[("query.timeout", "1800")]), Some(1800));
    assert_eq!(seconds(&[("query.timeout", "1800"), ("socket.timeout", "60000")]), Some(60));
    assert_eq!(seconds(&[("query.timeout", "30"), ("socket.timeout", "60000")]), Some(30));
}

#[test]
fn a_bad_option_is_named() {
    const ODBC: (&str, &str) = ("transport", "odbc");
    let pin = "ab".repeat(32);
    for (pairs, words) in [
        (&[("hostnme", "db")][..], "hostname"),
        (&[("execution.runtime-mode", "batch")], "SET 'execution.runtime-mode'"),
        (&[("split.size", "1"), ("scan.incremental.snapshot.chunk.size", "2")], "different values"),
        (&[("hostname", "jdbc:sap://db")], "goes into 'url'"),
        (&[("port", "3OO15")], "'port' must be a whole number"),
        (&[("transport", "jdbc")], "'transport' must be one of native, odbc"),
        (&[("tls.mode", "true")], "'tls.mode' must be one of"),
        (&[("tls.fingerprint", "ab:cd")], "'tls.fingerprint' must be a SHA-256"),
        (&[("tls.fingerprint", &pin), ("tls.mode", "require")], "needs 'tls.mode' = 'verify'"),
        (&[("tls.fingerprint", &pin), ("tls.ca-file", "ca.pem")], "only one of"),
        (&[("tls.ca-file", file!())], "'tls.ca-file' cannot be used"),
        (&[("odbc.dsn", "D")], "needs 'transport' = 'odbc'"),
        (&[ODBC, ("odbc.dsn", "D"), ("odbc.driver", "HDBODBC")], "only one of 'odbc.dsn' and 'odbc.driver'"),
        (&[ODBC, ("odbc.user-store-key", "K")], "names its own hosts"),
        (&[ODBC, ("tls.fingerprint", &pin)], "needs 'transport' = 'native'"),
        (&[("password.env", "S3cret")], "only one of 'password' and 'password.env'"),
    ] {
        assert_refused(config(pairs), words);
    }
    assert_refused(bare(&LOGIN), "'hostname' is missing");
    assert_refused(bare(&[("hostname", "db"), LOGIN[0]]), "'password' is missing");
    assert_refused(bare(&[("hostname", "db"), LOGIN[1]]), "'username' is missing");
    assert_refused(bare(&[ODBC, ("odbc.dsn", "D"), ("port", "1")]), "'port' needs 'hostname'");
}

fn with_password(option: &str, value: &str) -> Result<Config> {
    bare(&[("hostname", "localhost"), LOGIN[0], (option, value)])
}

#[test]
fn a_password_is_read_as_it_was_saved() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let saved = |bytes: &[u8]| {
        std::fs::write(&file, bytes).unwrap();
        with_password("password.file", file.path().to_str().unwrap())
    };
    let password = |config: Result<Config>| config.unwrap().connect.settings.credential.password().unwrap().to_owned();
    for text in ["S3cret ü", "S3cret ü\n", "S3cret ü\r\n", "\u{feff}S3cret ü\r", "\n S3cret ü \t\n\n"] {
        assert_eq!(password(saved(text.as_bytes())), "S3cret ü", "{text:?}");
    }
    assert_refused(saved(b"\xff\xfeS\x003\x00"), "as UTF-8 text");
    assert_refused(saved(b"S\x003\x00"), "as UTF-8 text");
    assert_refused(saved(b"S3cret \xfc"), "as UTF-8 text");
    assert_refused(saved(b"\n"), "empty");
    assert_refused(saved(b"cdc\nS3cret"), "several lines");
    assert_refused(saved(&[b'x'; 5000]), "4 KiB");
    assert_refused(with_password("password.file", "S3cret"), "'password.file' cannot be read");
    assert_refused(with_password("password.env", "S3cret"), "'password.env' names a variable that is not set");
    assert_eq!(password(with_password("password.env", "PATH")), std::env::var("PATH").unwrap());
    assert_eq!(password(with_password("password", " S3cret ")), " S3cret ");
    assert!(!format!("{:?}", config(&[]).unwrap()).contains("S3cret"));
}

const URL_PIECES: &[&str] = &[
    "db",
    ":",
    "30015",
    "/",
    "?",
    "&",
    ";",
    ",",
    "=",
    "%",
    "%ff",
    "[",
    "]",
    "::1",
    "@",
    " ",
    "\"",
    "ß",
    "İ",
    "😀",
    "\0",
    "99999999999999999999",
    "-1",
    "true",
    "encrypt=",
    "databaseName=",
    "instanceNumber=",
    "connectTimeout=",
    "user=",
    "validateCertificate=",
    "&password=S3cret&",
    "sessionVariable:APPLICATION=",
];

proptest! {
    #![proptest_config(Cases {
        cases: if std::env::var_os("HANA_CDC_FULL").is_some() { 1_000_000 } else { 20_000 },
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Cases::default()
    })]

    #[test]
    fn any_url_gives_hosts_or_an_error_that_names_it(start in select(&["", "db", "db/?"][..]), pieces in vec(select(URL_PIECES), 0..8)) {
        match config(&[("url", &format!("jdbc:sap://{start}{}", pieces.concat())), ("transport", "odbc")]) {
            Ok(config) => {
                let hosts = &config.connect.settings.addresses;
                prop_assert!(!hosts.is_empty() && hosts.iter().all(|host| host.port > 0 && host.host.is_ascii()));
                prop_assert!(!pieces.concat().contains("S3cret"));
            }
            Err(error) => prop_assert!(error.message.contains("'url") && !error.message.contains("S3cret"), "{}", error),
        }
    }

    #[test]
    fn any_value_is_taken_or_refused(names in select(OPTION_NAMES), value in "[-+]?[0-9]{0,22} ?(ms|s|h|d|:99)?|\\PC{0,8}") {
        // These would read a file.
        if names[0].ends_with("file") {
            return Ok(());
        }
        if let Err(error) = config(&[(names[0], &value), ("odbc.driver", "D"), ("transport", "odbc")]) {
            prop_assert!(error.is_permanent() && error.message.contains('\''), "{}", error);
        }
    }
}

#[test]
fn a_spec_with_an_unknown_field_is_refused() {
    assert!(super::Spec::from_json(r#"{"bounded": true, "key": [{"name": "ID", "type": "INT"}]}"#).is_ok());
    for json in [r#"{"bonded": true}"#, r#"{"key": [{"name": "ID", "type": "INT", "size": 4}]}"#] {
        assert!(super::Spec::from_json(json).is_err_and(|error| error.message.contains("unknown field")), "{json}");
    }
}
