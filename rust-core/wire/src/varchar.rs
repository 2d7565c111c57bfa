//! HANA 2 keeps in a VARCHAR whatever bytes a client sent, so a character beyond U+FFFF may lie there as UTF-8
//! or as CESU-8. Both read as the same text, but only the same bytes find the row again.
//!
//! A batch's field therefore notes the bytes of each value that is not CESU-8, under the place where its text
//! starts in the column's buffer. A slice of the batch keeps those places, and [`take_rows`] moves the notes along.

use std::{collections::HashMap, sync::Arc};

use arrow_array::{ArrayRef, RecordBatch, StringArray, UInt32Array, cast::AsArray};
use arrow_schema::{Field, FieldRef, Schema};

use crate::{Kind, Value, text};

pub type Notes = HashMap<String, String>;

/// For the values that `offsets` marks in `raw`, and that were decoded to `texts`.
pub fn notes(offsets: &[i32], raw: &[u8], texts: &StringArray) -> Notes {
    let values = offsets.windows(2).map(|bounds| &raw[bounds[0] as usize..bounds[1] as usize]);
    let unusual = values.zip(texts.value_offsets()).filter(|(value, _)| text::has_four_byte_form(value));
    unusual.map(|(value, start)| (start.to_string(), value.iter().copied().map(char::from).collect())).collect()
}

/// The value with its own bytes, if the field notes them.
pub fn stored(field: &Field, texts: &StringArray, row: usize) -> Option<Value> {
    let note = field.metadata().get(&texts.value_offsets()[row].to_string())?;
    let bytes = Vec::from_iter(note.chars().map(|byte| byte as u8));
    // An empty value starts where the next one does.
    (text::to_string(&bytes) == texts.value(row)).then_some(Value::Varchar(bytes))
}

/// These rows of a batch, in this order.
pub fn take_rows(batch: &RecordBatch, rows: Vec<u32>) -> RecordBatch {
    let rows = UInt32Array::from(rows);
    let taken = arrow_select::take::take_arrays(batch.columns(), &rows, None).expect("the rows are the batch's");
    let field = |((field, old), new): ((&FieldRef, &ArrayRef), &ArrayRef)| {
        if field.metadata().is_empty() || Kind::of(field) != Kind::Text {
            return field.clone();
        }
        let (old, new) = (old.as_string::<i32>(), new.as_string::<i32>());
        let moved = |(row, start): (&u32, &i32)| {
            let note = field.metadata().get(&old.value_offsets()[*row as usize].to_string())?;
            (old.value_length(*row as usize) > 0).then(|| (start.to_string(), note.clone()))
        };
        Arc::new(
            Field::clone(field)
                .with_metadata(Notes::from_iter(rows.values().iter().zip(new.value_offsets()).filter_map(moved))),
        )
    };
    let fields = Vec::from_iter(batch.schema_ref().fields().iter().zip(batch.columns()).zip(&taken).map(field));
    RecordBatch::try_new(Arc::new(Schema::new(fields)), taken).expect("the columns keep their types")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rows_that_are_taken_keep_their_own_bytes() {
        let texts = StringArray::from(vec!["a", "", "😀", "b😀"]);
        let field = Kind::Text.field("K").with_metadata(notes(texts.value_offsets(), texts.values(), &texts));
        let batch = RecordBatch::try_new(Arc::new(Schema::new(vec![field])), vec![Arc::new(texts)]).unwrap();
        let taken = take_rows(&batch, vec![3, 1, 0, 2]);
        let bytes = |text: &str| Value::Varchar(text.into());
        assert_eq!(
            [0, 1, 2, 3].map(|row| Value::stored(&taken, 0, row)),
            [bytes("b😀"), Value::Text(String::new()), Value::Text("a".to_owned()), bytes("😀")]
        );
    }
}
