use std::{
    fs::{self, File},
    io::Write,
    path::Path,
    process::Stdio,
};

use arrow_array::{
    RecordBatch,
    cast::AsArray,
    types::{
        Date32Type, Decimal128Type, Float32Type, Int16Type, Int32Type, Int64Type, Time32MillisecondType,
        TimestampMicrosecondType, TimestampNanosecondType,
    },
};
use hana_rig::{Options, Sandbox, wait_until};
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use tempfile::TempDir;

use crate::support::{Run, cli, command, finish, interrupt};

/// The table `T`, with a row of values and a row of NULLs.
pub fn create_typed(sandbox: &mut Sandbox) {
    sandbox.db.run(
        "CREATE COLUMN TABLE T (ID INTEGER PRIMARY KEY, TI TINYINT, BI BIGINT, DE DECIMAL(10,2), FD DECIMAL, RE REAL, BO BOOLEAN, V NVARCHAR(9), \
         VB VARBINARY(4), DA DATE, TM TIME, SE SECONDDATE, TS TIMESTAMP, DOC NCLOB, AR INTEGER ARRAY); \
         INSERT INTO T VALUES (1, 255, -9223372036854775807, -12.30, 1.25, 0.1, TRUE, 'ä😀', HEXTOBIN('00FF'), '1970-01-02', '00:00:02', \
         '9999-12-31 23:59:59', '1969-12-31 23:59:59.999999', 'doc', ARRAY(7, 8)); INSERT INTO T (ID) VALUES (2)",
    );
}

fn export(options: &Options, flags: &[&str]) -> (Run, TempDir) {
    let parent = TempDir::new().unwrap();
    let output = parent.path().join("out");
    (cli(options, &[&["export", "--output", output.to_str().unwrap()], flags].concat()), parent)
}

fn entries(directory: &Path) -> Vec<String> {
    let mut names: Vec<_> =
        fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

/// A table's batches, in the order of its files.
fn read(parent: &TempDir, sandbox: &Sandbox, table: &str) -> Vec<RecordBatch> {
    let directory = parent.path().join(format!("out/{}.{table}", sandbox.schema));
    let batches = |name: String| {
        let file = File::open(directory.join(&name)).unwrap();
        match name.ends_with(".arrow") {
            true => Vec::from_iter(arrow_ipc::reader::FileReader::try_new(file, None).unwrap()),
            false => Vec::from_iter(ParquetRecordBatchReaderBuilder::try_new(file).unwrap().build().unwrap()),
        }
    };
    entries(&directory).into_iter().flat_map(batches).map(Result::unwrap).collect()
}

#[test]
fn each_type_arrives_exactly_in_both_formats() {
    let mut sandbox = Sandbox::simulated();
    create_typed(&mut sandbox);
    for format in ["parquet", "ARROW"] {
        let (run, parent) = export(&sandbox.table("T"), &["--format", format]);
        run.exits(0).says(&["2 rows"]);
        let rows = &read(&parent, &sandbox, "T")[0];
        assert_eq!(rows["TI"].as_primitive::<Int16Type>().value(0), 255);
        assert_eq!(rows["BI"].as_primitive::<Int64Type>().value(0), -i64::MAX);
        assert_eq!(rows["DE"].as_primitive::<Decimal128Type>().value_as_string(0), "-12.30");
        assert_eq!(rows["RE"].as_primitive::<Float32Type>().value(0), 0.1);
        assert!(rows["BO"].as_boolean().value(0));
        assert_eq!(["FD", "V", "DOC"].map(|name| rows[name].as_string::<i32>().value(0)), ["1.25", "ä😀", "doc"]);
        assert_eq!(rows["VB"].as_binary::<i32>().value(0), [0, 255]);
        assert_eq!(rows["DA"].as_primitive::<Date32Type>().value(0), 1);
        assert_eq!(rows["TM"].as_primitive::<Time32MillisecondType>().value(0), 2000);
        assert_eq!(
            ["SE", "TS"].map(|name| rows[name].as_primitive::<TimestampMicrosecondType>().value(0)),
            [253_402_300_799_000_000, -1]
        );
        assert_eq!(rows["AR"].as_list::<i32>().value(0).as_primitive::<Int32Type>().values()[..], [7, 8]);
        assert!(rows.columns()[1..].iter().all(|column| column.is_null(1)));
    }
}

#[test]
fn every_row_of_several_tables_arrives_once_in_spite_of_a_lost_connection() {
    let mut sandbox = Sandbox::simulated();
    sandbox.simple_table("BIG", 20_000);
    sandbox.simple_table("\"/BIC/../EMPTY\"", 0);
    let fault = sandbox.fault("FETCH", "cut-before", 3, 1);
    let (run, parent) = export(
        &sandbox.options,
        &["BIG", "/BIC/../EMPTY", "--json", "--parallelism", "3", "--split.size", "3000", "--fetch.size", "500"],
    );
    let tables = &run.exits(0).json()["tables"];
    assert_eq!([&tables[0]["rows"], &tables[0]["files"], &tables[1]["rows"], &tables[1]["files"]], [20_000, 7, 0, 1]);
    assert!(sandbox.has_fired(&fault));
    let batches = read(&parent, &sandbox, "BIG");
    assert!(batches.iter().flat_map(|rows| rows["ID"].as_primitive::<Int32Type>().values()).copied().eq(1..=20_000));
    assert!(read(&parent, &sandbox, "%2FBIC%2F%2E%2E%2FEMPTY").is_empty());
    assert_eq!(entries(parent.path()), ["out"]);
    assert_eq!(sandbox.trigger_count(), 0);
}

#[test]
fn a_time_is_never_rounded() {
    let mut sandbox = Sandbox::simulated();
    sandbox.db.run("CREATE COLUMN TABLE T (FINE TIMESTAMP, FAR TIMESTAMP, TM TIME); INSERT INTO T VALUES ('1970-01-01 00:00:00.0000001', '9999-12-31 23:59:59.9999999', '24:00:00')");
    let options = sandbox.table("T");
    let refusals: [(&[&str], &[&str]); 4] = [
        (&[], &["column FINE", "--timestamp-unit ns"]),
        (&["--timestamp-unit", "ns"], &["column FAR", "--as-text FAR"]),
        (&["--columns", "tm"], &["column TM", "--as-text TM"]),
        (&["--as-text", "FRA"], &["no column FRA"]),
    ];
    for (flags, words) in refusals {
        let (run, parent) = export(&options, flags);
        run.exits(2).says(words);
        assert!(entries(parent.path()).is_empty());
    }
    let (run, parent) = export(&options, &["--timestamp-unit", "ns", "--as-text", "far, tm"]);
    run.exits(0);
    let rows = &read(&parent, &sandbox, "T")[0];
    assert_eq!(rows["FINE"].as_primitive::<TimestampNanosecondType>().value(0), 100);
    assert_eq!(
        ["FAR", "TM"].map(|name| rows[name].as_string::<i32>().value(0)),
        ["9999-12-31 23:59:59.9999999", "24:00:00"]
    );
}

#[test]
fn the_output_is_complete_or_absent() {
    let mut sandbox = Sandbox::simulated();
    let options = sandbox.simple_table("T", 3000).with(&[("scan.partition.num", "6"), ("fetch.size", "100")]);
    sandbox.fault("FETCH", "error 258", 12, 1);
    let (run, parent) = export(&options, &[]);
    run.exits(2).says(&["GRANT SELECT"]);
    assert!(entries(parent.path()).is_empty());

    let output = parent.path().join("out");
    let arguments = ["export", "-o", output.to_str().unwrap()];
    let fault = sandbox.fault("FETCH", "hold", 12, 1);
    let child = command(&options, &arguments).spawn().unwrap();
    wait_until("a fetch is held", || sandbox.has_fired(&fault));
    assert!(!output.exists());
    interrupt(child).exits(130);
    assert!(entries(parent.path()).is_empty());
    sandbox.release(&fault);

    cli(&options, &arguments).exits(0);
    cli(&options, &arguments).exits(2).says(&["exists"]);
}

#[test]
fn an_output_that_cannot_be_replaced_is_refused_before_the_scan() {
    let mut sandbox = Sandbox::simulated();
    let (options, parent) = (sandbox.simple_table("T", 1), TempDir::new().unwrap());
    let (real, link) = (TempDir::new().unwrap(), parent.path().join("link"));
    std::os::unix::fs::symlink(real.path(), &link).unwrap();
    cli(&options, &["export", "--output", link.to_str().unwrap()]).exits(2).says(&["a new directory inside it"]);
    assert_eq!(sandbox.counter("LOGINS"), 0);
}

#[test]
fn the_password_may_come_through_a_pipe() {
    let mut sandbox = Sandbox::simulated();
    let (options, output) = (sandbox.simple_table("T", 3), TempDir::new().unwrap());
    let piped = options.without(&["password"]).with(&[("password.file", "/dev/stdin")]);
    let mut export = command(&piped, &["export", "--output", output.path().to_str().unwrap()]);
    let mut child = export.stdin(Stdio::piped()).spawn().unwrap();
    writeln!(child.stdin.take().unwrap(), "{}", options.options["password"]).unwrap();
    finish(child).exits(0).says(&["3 rows"]);
}
