//! Crossing between the JVM and Rust: the one guard around every call, and copying in and out.
//!
//! The calls are JNI's own. The `jni` crate's wrappers look up classes through the thread's context
//! loader, and recurse until the JVM dies once Flink has closed that loader.
#![allow(unsafe_code)]

use std::{cell::RefCell, ffi::CStr, ptr::null_mut};

use hana_engine::{Class, Error, Result, error::catch_panic};
use jni_sys::{JNIEnv, jobject, jsize, jvalue};
use serde::{Serialize, de::DeserializeOwned};

use crate::frame::Frame;

/// A larger frame is written in place, since a second copy of a huge row would double the memory.
/// Smaller ones are not, because that holds up the garbage collector.
const COPIED_BYTES: usize = 4 << 20;

thread_local! {
    static SCRATCH: RefCell<Vec<u8>> = const { RefCell::new(Vec::new()) };
}

/// The calling thread's way into the JVM. Only the JVM makes one, as a native method's argument.
#[repr(transparent)]
pub struct Jvm(*mut JNIEnv);

macro_rules! references {
    ($($name:ident),*) => {$(
        /// Null, or a reference of this type that lives until the native method returns.
        #[repr(transparent)]
        pub struct $name(jobject);

        impl Default for $name {
            fn default() -> Self {
                Self(null_mut())
            }
        }
    )*};
}
references!(JClass, JString, JBytes, JByteArrays);

/// SAFETY: `Jvm` is this thread's, each reference is checked for null and has the type that its
/// wrapper says, each length is that of its array, and the first failure ends the calls.
macro_rules! call {
    ($jvm:expr, $version:ident.$function:ident($($argument:expr),*)) => {
        unsafe { ((**$jvm.0).$version.$function)($jvm.0 $(, $argument)*) }
    };
}

fn failed(what: &str) -> Error {
    Error::new(Class::Restart, format!("A call between Java and Rust failed: {what}."))
}

fn present<T>(pointer: *mut T) -> Result<*mut T> {
    if pointer.is_null() { Err(failed("a reference is null")) } else { Ok(pointer) }
}

fn size(length: usize) -> Result<jsize> {
    length.try_into().map_err(|_| failed("an array is above 2 GiB"))
}

impl Jvm {
    /// Runs a native method's body, and turns its error or panic into an exception.
    pub fn guard<T: Default>(self, body: impl FnOnce(&Self) -> Result<T>) -> T {
        let outcome = catch_panic(|| {
            crate::logs::start();
            body(&self)
        });
        outcome.unwrap_or_else(|error| {
            // An exception of the JVM's own, such as an OutOfMemoryError, says more than ours, and
            // throwing can only fail with one.
            if !call!(self, v1_2.ExceptionCheck()) {
                let _ = self.throw(&error);
            }
            T::default()
        })
    }

    fn throw(&self, error: &Error) -> Result<()> {
        let class = self.class(match error.is_permanent() {
            true => c"org/hanacdc/flink/bridge/PermanentHanaException",
            false => c"org/hanacdc/flink/bridge/HanaException",
        })?;
        let constructor =
            present(call!(self, v1_1.GetMethodID(class, c"<init>".as_ptr(), c"(Ljava/lang/String;)V".as_ptr())))?;
        let message = jvalue { l: self.string(&error.message)?.0 };
        let exception = present(call!(self, v1_1.NewObjectA(class, constructor, &message)))?;
        call!(self, v1_1.Throw(exception));
        Ok(())
    }

    /// Inside a native method, JNI asks the loader of that method's class.
    fn class(&self, name: &CStr) -> Result<jobject> {
        present(call!(self, v1_1.FindClass(name.as_ptr())))
    }

    pub fn text(&self, string: &JString) -> Result<String> {
        let string = present(string.0)?;
        let length = call!(self, v1_1.GetStringLength(string));
        let mut units = vec![0; length as usize];
        call!(self, v1_2.GetStringRegion(string, 0, length, units.as_mut_ptr()));
        Ok(String::from_utf16_lossy(&units))
    }

    pub fn parse<T: DeserializeOwned>(&self, json: &JString) -> Result<T> {
        // Serde's message could quote a value.
        serde_json::from_str(&self.text(json)?).map_err(|_| failed("malformed JSON"))
    }

    pub fn bytes(&self, array: &JBytes) -> Result<Vec<u8>> {
        let array = present(array.0)?;
        let length = call!(self, v1_1.GetArrayLength(array));
        let mut bytes = vec![0u8; length as usize];
        call!(self, v1_1.GetByteArrayRegion(array, 0, length, bytes.as_mut_ptr().cast()));
        Ok(bytes)
    }

    fn string(&self, text: &str) -> Result<JString> {
        let units = Vec::from_iter(text.encode_utf16());
        let length = size(units.len())?;
        present(call!(self, v1_1.NewString(units.as_ptr(), length))).map(JString)
    }

    pub fn json(&self, value: &impl Serialize) -> Result<JString> {
        self.string(&serde_json::to_string(value).map_err(|_| failed("no JSON form"))?)
    }

    pub fn array(&self, bytes: &[u8]) -> Result<JBytes> {
        let length = size(bytes.len())?;
        let array = present(call!(self, v1_1.NewByteArray(length)))?;
        call!(self, v1_1.SetByteArrayRegion(array, 0, length, bytes.as_ptr().cast()));
        Ok(JBytes(array))
    }

    pub fn arrays(&self, all: &[Vec<u8>]) -> Result<JByteArrays> {
        let (length, class) = (size(all.len())?, self.class(c"[B")?);
        let outer = present(call!(self, v1_1.NewObjectArray(length, class, null_mut())))?;
        for (index, bytes) in (0..).zip(all) {
            let inner = self.array(bytes)?.0;
            call!(self, v1_1.SetObjectArrayElement(outer, index, inner));
            call!(self, v1_1.DeleteLocalRef(inner));
        }
        Ok(JByteArrays(outer))
    }

    pub fn frame(&self, frame: &Frame<'_>) -> Result<JBytes> {
        let length = frame.length();
        if length <= COPIED_BYTES {
            return SCRATCH.with_borrow_mut(|scratch| {
                scratch.clear();
                scratch.resize(length, 0);
                frame.write(scratch);
                self.array(scratch)
            });
        }
        let count = size(length)?;
        let array = present(call!(self, v1_1.NewByteArray(count)))?;
        let elements = present(call!(self, v1_2.GetPrimitiveArrayCritical(array, null_mut())))?;
        // SAFETY: the array is new and pinned, so nothing else has it, and writing makes no JNI call.
        let out = unsafe { std::slice::from_raw_parts_mut(elements.cast(), length) };
        let written = catch_panic(|| {
            frame.write(out);
            Ok(JBytes(array))
        });
        call!(self, v1_2.ReleasePrimitiveArrayCritical(array, elements, 0));
        written
    }
}
