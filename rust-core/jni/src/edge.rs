//! Crossing between the JVM and Rust: the one guard around every call, and copying in and out.

use std::cell::RefCell;

use hana_engine::{Class, Error, Result, error::catch_panic};
use jni::{
    Env, EnvUnowned,
    errors::ThrowRuntimeExAndDefault,
    jni_str,
    objects::{JByteArray, JObjectArray, JString, ReleaseMode},
    strings::JNIString,
};
use serde::{Serialize, de::DeserializeOwned};

use crate::frame::Frame;

/// A larger frame is written in place, since a second copy of a huge row would double the memory.
/// Smaller ones are not, because that holds up the garbage collector.
const COPIED_BYTES: usize = 4 << 20;

thread_local! {
    static SCRATCH: RefCell<Vec<u8>> = const { RefCell::new(Vec::new()) };
}

pub fn guard<'local, T: Default>(
    mut env: EnvUnowned<'local>,
    call: impl FnOnce(&mut Env<'local>) -> Result<T>,
) -> T {
    let outcome = env.with_env(|env| -> jni::errors::Result<T> {
        let error = match catch_panic(|| {
            crate::logs::start();
            call(env)
        }) {
            Ok(value) => return Ok(value),
            Err(error) => error,
        };
        // The JVM's own exception, such as an OutOfMemoryError, says more than ours.
        if !env.exception_check() {
            let class = match error.is_permanent() {
                true => jni_str!("org/hanacdc/flink/bridge/PermanentHanaException"),
                false => jni_str!("org/hanacdc/flink/bridge/HanaException"),
            };
            // Throwing reports the exception that is now pending as its error.
            let _ = env.throw_new(class, JNIString::from(error.message));
        }
        Ok(T::default())
    });
    outcome.resolve::<ThrowRuntimeExAndDefault>()
}

fn failed(error: impl std::fmt::Display) -> Error {
    Error::new(
        Class::Restart,
        format!("A call between Java and Rust failed: {error}"),
    )
}

pub fn text(env: &Env<'_>, text: &JString<'_>) -> Result<String> {
    text.try_to_string(env).map_err(failed)
}

pub fn parse<T: DeserializeOwned>(env: &Env<'_>, json: &JString<'_>) -> Result<T> {
    // Serde's message could quote a value.
    serde_json::from_str(&text(env, json)?).map_err(|_| failed("malformed JSON"))
}

pub fn bytes(env: &Env<'_>, array: &JByteArray<'_>) -> Result<Vec<u8>> {
    env.convert_byte_array(array).map_err(failed)
}

pub fn json<'local>(env: &mut Env<'local>, value: &impl Serialize) -> Result<JString<'local>> {
    env.new_string(serde_json::to_string(value).map_err(failed)?)
        .map_err(failed)
}

pub fn array<'local>(env: &mut Env<'local>, bytes: &[u8]) -> Result<JByteArray<'local>> {
    env.byte_array_from_slice(bytes).map_err(failed)
}

pub fn arrays<'local>(
    env: &mut Env<'local>,
    all: &[Vec<u8>],
) -> Result<JObjectArray<'local, JByteArray<'local>>> {
    let outer =
        JObjectArray::<JByteArray>::new(env, all.len(), JByteArray::default()).map_err(failed)?;
    for (index, bytes) in all.iter().enumerate() {
        let inner = array(env, bytes)?;
        outer.set_element(env, index, &inner).map_err(failed)?;
        env.delete_local_ref(inner);
    }
    Ok(outer)
}

pub fn frame<'local>(env: &mut Env<'local>, frame: &Frame<'_>) -> Result<JByteArray<'local>> {
    let length = frame.length();
    if length <= COPIED_BYTES {
        return SCRATCH.with_borrow_mut(|scratch| {
            scratch.clear();
            scratch.resize(length, 0);
            frame.write(scratch);
            array(env, scratch)
        });
    }
    let array = env.new_byte_array(length).map_err(failed)?;
    // SAFETY: the array is new, so no other thread has it, and writing a frame makes no JNI call.
    #[allow(unsafe_code)]
    let mut elements =
        unsafe { array.get_elements_critical(env, ReleaseMode::CopyBack) }.map_err(failed)?;
    frame.write(bytemuck::cast_slice_mut(&mut elements));
    drop(elements);
    Ok(array)
}
