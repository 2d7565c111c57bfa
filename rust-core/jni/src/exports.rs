//! The native methods of `Native`, in its order.

use std::time::Duration;

use hana_engine::{
    Coordinator, Lookup, Reader, Result, Spec,
    describe::{self, Description},
    lane::Lane,
    state,
};
use jni::{
    Env, EnvUnowned,
    objects::{JByteArray, JClass, JObjectArray, JString},
    sys::{jboolean, jint, jlong},
};

use crate::{
    edge,
    frame::{self, Frame},
    handles, logs,
};

/// Exports each function under the JVM's name for it, inside the guard.
macro_rules! export {
    ($(fn $name:ident($env:ident $(, $argument:ident: $type:ty)*) -> $result:ty $body:block)*) => {$(
        #[allow(unsafe_code, non_snake_case)]
        #[unsafe(export_name = concat!("Java_org_hanacdc_flink_bridge_Native_", stringify!($name)))]
        extern "system" fn $name<'a>(env: EnvUnowned<'a>, _: JClass<'a> $(, $argument: $type)*) -> $result {
            edge::guard(env, |$env| $body)
        }
    )*};
}

fn spec(env: &Env<'_>, json: &JString<'_>) -> Result<Spec> {
    Spec::from_json(&edge::text(env, json)?)
}

/// `await` is a keyword, so it cannot go through the macro.
#[allow(unsafe_code)]
#[unsafe(export_name = "Java_org_hanacdc_flink_bridge_Native_await")]
extern "system" fn wait<'a>(
    env: EnvUnowned<'a>,
    _: JClass<'a>,
    handle: jlong,
    millis: jint,
) -> jboolean {
    edge::guard(env, |_| {
        let timeout = Duration::from_millis(millis.max(0) as u64);
        match handles::object(handle)?.downcast_ref::<Reader>() {
            Some(reader) => Ok(reader.wait(timeout)),
            None => Ok(handles::get::<Coordinator>(handle)?.wait(timeout)),
        }
    })
}

export! {
    fn next(env, handle: jlong) -> JByteArray<'a> {
        let frame = match handles::object(handle)?.downcast_ref::<Reader>() {
            Some(reader) => reader.next_event()?.map(|event| edge::frame(env, &Frame::of_event(&event, reader.spec().shape)?)),
            None => handles::get::<Coordinator>(handle)?.next_order()?.map(|order| edge::frame(env, &Frame::of_order(&order))),
        };
        frame.unwrap_or(Ok(JByteArray::default()))
    }

    fn metrics(env, handle: jlong) -> JString<'a> {
        let metrics = match handles::object(handle)?.downcast_ref::<Reader>() {
            Some(reader) => reader.metrics(),
            None => handles::get::<Coordinator>(handle)?.metrics(),
        };
        edge::json(env, &metrics)
    }

    fn close(_env, handle: jlong) -> () {
        if let Some(object) = handles::remove(handle) {
            object.downcast_ref().map(Reader::close);
            object.downcast_ref().map(Coordinator::close);
            object.downcast_ref().map(Lookup::close);
        }
        Ok(())
    }

    fn takeLogs(env) -> JString<'a> {
        edge::json(env, &logs::take())
    }

    fn openCoordinator(env, json: JString<'a>, state: JByteArray<'a>) -> jlong {
        Coordinator::open(spec(env, &json)?, &edge::bytes(env, &state)?).map(handles::insert)
    }

    fn readerJoined(_env, handle: jlong, subtask: jint) -> () {
        handles::get::<Coordinator>(handle).map(|coordinator| coordinator.reader_joined(subtask as usize))
    }

    fn readerLeft(_env, handle: jlong, subtask: jint) -> () {
        handles::get::<Coordinator>(handle).map(|coordinator| coordinator.reader_left(subtask as usize))
    }

    fn returnLane(env, handle: jlong, lane: JByteArray<'a>) -> () {
        handles::get::<Coordinator>(handle)?.return_lane(&edge::bytes(env, &lane)?)
    }

    fn report(env, handle: jlong, subtask: jint, message: JByteArray<'a>) -> () {
        handles::get::<Coordinator>(handle)?.report(subtask as usize, &edge::bytes(env, &message)?)
    }

    fn coordinatorState(env, handle: jlong) -> JByteArray<'a> {
        edge::array(env, &handles::get::<Coordinator>(handle)?.state())
    }

    fn openReader(env, json: JString<'a>) -> jlong {
        Reader::open(spec(env, &json)?).map(handles::insert)
    }

    fn addLane(env, handle: jlong, lane: JByteArray<'a>) -> () {
        handles::get::<Reader>(handle)?.add_lane(&edge::bytes(env, &lane)?)
    }

    fn deliver(env, handle: jlong, message: JByteArray<'a>) -> () {
        handles::get::<Reader>(handle)?.deliver(&edge::bytes(env, &message)?)
    }

    fn noMoreLanes(_env, handle: jlong) -> () {
        handles::get::<Reader>(handle).map(|reader| reader.no_more_lanes())
    }

    fn checkpoint(env, handle: jlong, id: jlong, emitted: jint) -> JObjectArray<'a, JByteArray<'a>> {
        let reader = handles::get::<Reader>(handle)?;
        let lanes = reader.checkpoint(id, |block| frame::changes_in(&block.changes, reader.spec().shape, emitted as usize))?;
        edge::arrays(env, &lanes)
    }

    fn checkpointComplete(_env, handle: jlong, id: jlong) -> () {
        handles::get::<Reader>(handle).map(|reader| reader.checkpoint_complete(id))
    }

    fn laneId(env, lane: JByteArray<'a>) -> jint {
        state::decode::<Lane>(&edge::bytes(env, &lane)?).map(|lane| lane.id as jint)
    }

    fn table(env, handle: jlong, table: jint) -> JString<'a> {
        let source = handles::get::<Reader>(handle)?.source(table as u32);
        edge::json(env, &source.map(|source| Description::new(&source.state.database, &source.state.table, source.state.rows)))
    }

    fn openLookup(env, json: JString<'a>) -> jlong {
        Lookup::open(spec(env, &json)?).map(handles::insert)
    }

    fn lookup(env, handle: jlong, key: JString<'a>) -> JByteArray<'a> {
        let lookup = handles::get::<Lookup>(handle)?;
        let block = lookup.lookup(&edge::parse::<Vec<_>>(env, &key)?)?;
        edge::frame(env, &block.as_ref().map_or(Ok(Frame::no_rows()), |block| Frame::of_block(block, lookup.shape()))?)
    }

    fn describe(env, json: JString<'a>, request: JString<'a>) -> JString<'a> {
        let answer = describe::describe(&spec(env, &json)?, &edge::parse(env, &request)?)?;
        edge::json(env, &answer)
    }
}
