//! Our codec against bytes from the tests of SAP's own clients, and of others that ran against real servers. They are not
//! part of this project. Without the folder that `build.rs` looks for, these tests count as ignored.

use serde_json::Value as Json;

use crate::{
    Decimal, Value,
    bytes::Input,
    calendar::{self, TICKS_PER_DAY, TICKS_PER_SECOND},
    decode::Plan,
    metadata::{self, Column, Parameter, code::*},
    packed::NoLobs,
    packet::{MESSAGE_HEADER, Part, PartKind, Reply, Setting},
    parameter,
};

/// A member of either file.
pub fn vectors(member: &str) -> Json {
    let find = |file: &str| {
        let all: Json =
            serde_json::from_slice(&std::fs::read(format!("{}/{file}", env!("WIRE_VECTORS"))).unwrap()).unwrap();
        all.pointer(member).cloned()
    };
    find("wire-vectors.json").or_else(|| find("wire-vectors-2.json")).unwrap()
}

pub fn unhex(text: &Json) -> Vec<u8> {
    hex::decode(text.as_str().unwrap()).unwrap()
}

fn bytes(holder: &Json) -> Vec<u8> {
    unhex(&holder["part"]["buffer"]["hex"])
}

fn part(count: usize, data: &[u8]) -> Part<'_> {
    Part { attributes: 0, count, data, unreceived: 0, offset: 0 }
}

fn columns(described: &Json) -> Vec<Column> {
    let column = |column: &Json| Column {
        name: column["columnDisplayName"].as_str().unwrap().to_owned(),
        code: column["dataType"].as_u64().unwrap() as u8,
        scale: column["fraction"].as_i64().unwrap() as i16,
        length: (column["length"].as_i64().unwrap() as u16).into(),
        array: false,
    };
    described["columns"].as_array().unwrap().iter().map(column).collect()
}

fn decode(columns: Vec<Column>, rows: usize, data: &[u8]) -> Vec<Vec<Value>> {
    let (plan, mut input, mut all) = (Plan::new(columns).unwrap(), Input(data), Vec::new());
    while all.len() < rows {
        all.extend(plan.decode(&mut input, rows - all.len(), &mut NoLobs).unwrap().values());
    }
    assert!(input.0.is_empty());
    all
}

fn text(value: &Json) -> String {
    match value {
        Json::Null => "NULL".to_owned(),
        Json::String(text) => text.clone(),
        other => other.to_string(),
    }
}

#[test]
#[cfg_attr(not(has_vectors), ignore = "needs recorded bytes that are not part of the project")]
fn a_result_set() {
    let set = vectors("/resultSet");
    let columns = columns(&set["metadata"]);
    let rows = decode(columns.clone(), 32, &bytes(&set["rows"]));
    for row in [0, 31] {
        let expected = &set["rows"]["rows"][row.to_string()];
        let expected = Vec::from_iter(columns.iter().map(|column| text(&expected[&column.name])));
        assert_eq!(Vec::from_iter(rows[row].iter().map(Value::to_string)), expected);
    }
}

#[test]
#[cfg_attr(not(has_vectors), ignore = "needs recorded bytes that are not part of the project")]
fn column_metadata() {
    let metadata = vectors("/metadata");
    assert_eq!(metadata::columns(part(2, &bytes(&metadata))).unwrap(), columns(&metadata));
}

#[test]
#[cfg_attr(not(has_vectors), ignore = "needs recorded bytes that are not part of the project")]
fn options_of_each_type() {
    let topology = vectors("/topology");
    let (data, first_host) = (bytes(&topology), topology["options"][0].as_array().unwrap());
    for option in first_host {
        let found = part(first_host.len(), &data[2..]).option(option["name"].as_u64().unwrap() as u8);
        let found = match (found.unwrap().unwrap(), option["type"] == 7) {
            (Setting::Number(bits), true) => f64::from_bits(bits as u64).to_string(),
            (Setting::Number(number), false) => number.to_string(),
            (Setting::Flag(flag), _) => flag.to_string(),
            (Setting::Text(text), _) => text,
        };
        assert_eq!(found, text(&option["value"]));
    }
    let hosts = topology["options"].as_array().unwrap();
    let lengths = part(hosts.len(), &data).option_rows().unwrap().into_iter().map(|row| row.len());
    assert!(lengths.eq(hosts.iter().map(|host| host.as_array().unwrap().len())));
}

/// A parameter's declaration, its value as written, and node-hdb's bytes for it.
fn parameters(group: &str) -> Vec<(Parameter, Json, Vec<u8>)> {
    let group = vectors(&format!("/parameters/{group}"));
    let data = bytes(&group);
    let mut input = Input(&data);
    let mut all = Vec::new();
    for (at, code) in group["types"].as_array().unwrap().iter().enumerate() {
        let mut ahead = input;
        let width = match ahead.u8().unwrap() {
            0x80.. => 0,
            TINYINT | BOOLEAN => 1,
            INTEGER | DAYDATE | SECONDTIME | TIME => 4,
            FIXED8 | LONGDATE | SECONDDATE | TIMESTAMP => 8,
            FIXED12 => 12,
            DECIMAL | FIXED16 => 16,
            STRING | NSTRING => 1 + ahead.length().unwrap().unwrap(),
            // We write no LOBs.
            _ => break,
        };
        let declared = Parameter {
            code: code.as_u64().unwrap() as u8,
            scale: group["fractions"][at].as_i64().unwrap_or(0) as i16,
        };
        all.push((declared, group["values"][at].clone(), input.take(1 + width).unwrap().to_vec()));
    }
    all
}

fn encode(declared: Parameter, value: Value) -> Option<Vec<u8>> {
    parameter::encode(&[declared], &[value]).ok()
}

/// Reads a parameter's bytes as a result's.
fn read_back(Parameter { code, scale }: Parameter, sent: &[u8]) -> Value {
    let flag: &[u8] = if matches!(code, FIXED8 | FIXED12 | FIXED16) { &[1] } else { &[] };
    let column = Column { name: String::new(), code, scale, length: 0, array: false };
    decode(vec![column], 1, &[flag, &sent[1..]].concat()).remove(0).remove(0)
}

#[test]
#[cfg_attr(not(has_vectors), ignore = "needs recorded bytes that are not part of the project")]
fn plain_parameters() {
    for (group, count) in [("DEFAULT", 10), ("EMOJI", 1), ("BOOLEAN", 3)] {
        let all = parameters(group);
        assert_eq!(all.len(), count);
        for (declared, written, theirs) in all {
            let value = match &written {
                Json::Bool(flag) => Value::Boolean(*flag),
                Json::String(text) => text.into(),
                number => number.as_i64().into(),
            };
            assert_eq!(encode(declared, value), Some(theirs), "{written}");
        }
    }
}

/// Where node-hdb cuts digits off, we refuse the value or keep them all.
#[test]
#[cfg_attr(not(has_vectors), ignore = "needs recorded bytes that are not part of the project")]
fn decimal_parameters() {
    for (group, at_least) in [("DECIMAL", 40), ("FIXED", 18)] {
        let all = parameters(group);
        let mut same = 0;
        for (mut declared, written, theirs) in all {
            let Ok(number) = text(&written).parse::<Decimal>() else {
                continue;
            };
            if declared.code == DECIMAL {
                declared.scale = i16::MAX;
            }
            let (value, ours) = (Value::Decimal(number), encode(declared, Value::Decimal(number)));
            if read_back(declared, &theirs) == value {
                assert_eq!(ours, Some(theirs), "{written}");
                same += 1;
            } else {
                assert!(ours.is_none_or(|ours| read_back(declared, &ours) == value), "{written}");
            }
        }
        assert!(same >= at_least, "{group}: {same}");
    }
}

#[test]
#[cfg_attr(not(has_vectors), ignore = "needs recorded bytes that are not part of the project")]
fn date_and_time_parameters() {
    let all = parameters("DATETIME");
    assert_eq!(all.len(), 32);
    for (declared, written, theirs) in all {
        let Some(written) = written.as_str() else {
            assert_eq!(encode(declared, Value::Null), Some(theirs));
            continue;
        };
        let (whole, fraction) = written.split_once('.').unwrap_or((written, ""));
        let fraction: i64 = format!("{fraction:0<7}")[..7].parse().unwrap();
        let numbers = Vec::from_iter(whole.split(['-', ' ', 'T', ':']).map(|number| number.parse::<i32>().unwrap()));
        let second = numbers[numbers.len() - 3..].iter().fold(0, |sum, number| sum * 60 + number);
        let day = calendar::day((numbers[0], numbers[1], numbers[2]));
        let at = |fraction| {
            Value::Timestamp(i64::from(day.unwrap()) * TICKS_PER_DAY + i64::from(second) * TICKS_PER_SECOND + fraction)
        };
        let value = match declared.code {
            SECONDTIME | TIME => Value::Time(second),
            // The calendar skips this day, and node-hdb moves it on.
            _ if day.is_none() && written.starts_with("1582-10-14") => continue,
            DAYDATE => Value::Date(day.unwrap()),
            SECONDDATE => at(0),
            TIMESTAMP => at(fraction / 10_000 * 10_000),
            _ => at(fraction),
        };
        assert_eq!(read_back(declared, &theirs).to_string(), value.to_string());
        // We only read the calendar forms.
        if !matches!(declared.code, TIME | TIMESTAMP) {
            assert_eq!(encode(declared, value), Some(theirs), "{written}");
        }
    }
}

fn plain_column(code: u8) -> Column {
    Column { name: String::new(), code, scale: 0, length: 0, array: false }
}

#[test]
#[cfg_attr(not(has_vectors), ignore = "needs recorded bytes that are not part of the project")]
fn a_whole_reply() {
    let recorded = vectors("/wholeReply");
    let packet = unhex(&recorded["hex"]);
    let reply = Reply(&packet[MESSAGE_HEADER..]);
    assert!(reply.check().unwrap().is_empty());
    assert_eq!(reply.get(PartKind::ResultSetId).unwrap().data.len(), 8);
    let rows = reply.get(PartKind::ResultSet).unwrap();
    assert_eq!(rows.attributes, recorded["resultSetAttributes"]);
    let texts = decode(vec![plain_column(NSTRING)], rows.count, rows.data).into_iter().map(|row| [row[0].to_string()]);
    assert_eq!(serde_json::json!(Vec::from_iter(texts)), recorded["rows"]);
}

/// Each result is decoded to its last byte by the metadata of its own reply.
#[test]
#[cfg_attr(not(has_vectors), ignore = "needs recorded bytes that are not part of the project")]
fn recorded_parts() {
    let (recorded, mut described, mut rows) = (vectors("/replyParts/parts"), None, 0);
    for one in recorded.as_array().unwrap() {
        let (data, count) = (unhex(&one["hex"]), one["count"].as_u64().unwrap() as usize);
        match one["kind"].as_str().unwrap() {
            "RESULT_SET_METADATA" => described = Some((&one["reply"], metadata::columns(part(count, &data)).unwrap())),
            "PARAMETER_METADATA" => assert!(metadata::parameters(part(count, &data)).unwrap().len() <= count),
            "DB_CONNECT_INFO" => {
                let is_connected = part(count, &data).option(4).unwrap();
                assert!(matches!(is_connected, Some(Setting::Flag(flag)) if flag == (one["reply"] == "CONNECTED")));
            }
            "RESULT_SET" => {
                let columns = described.take().filter(|(reply, _)| **reply == one["reply"]);
                rows += columns.map_or(0, |(_, columns)| decode(columns, count, &data).len());
            }
            _ => {}
        }
    }
    assert_eq!(rows, 3 + 1 + 1 + 32);
}

#[test]
#[cfg_attr(not(has_vectors), ignore = "needs recorded bytes that are not part of the project")]
fn calendar_types_of_old_servers() {
    for value in vectors("/oldDateTypes/values").as_array().unwrap() {
        let rows = decode(vec![plain_column(value["code"].as_u64().unwrap() as u8)], 1, &unhex(&value["hex"]));
        assert_eq!(rows[0][0].to_string().trim_end_matches('0'), value["text"]);
    }
}
