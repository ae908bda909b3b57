//! A value of any type, which travels as Arrow IPC.

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::ipc::reader::StreamReader;
use datafusion::arrow::ipc::writer::StreamWriter;
use datafusion::common::ScalarValue;
use freshet_base::{Error, Result};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};

#[derive(Debug)]
pub struct Literal(pub ScalarValue);

impl Literal {
    fn encode(&self) -> Result<Vec<u8>> {
        let batch = RecordBatch::try_from_iter([("value", self.0.to_array()?)])?;
        let mut writer = StreamWriter::try_new(Vec::new(), batch.schema_ref())?;
        writer.write(&batch)?;
        Ok(writer.into_inner()?)
    }

    fn decode(bytes: &[u8]) -> Result<Self> {
        let batch = StreamReader::try_new(bytes, None)?.next().transpose()?;
        let values = batch.iter().flat_map(RecordBatch::columns).find(|values| values.len() == 1);
        Ok(Self(ScalarValue::try_from_array(
            values.ok_or_else(|| Error::internal("a literal has no value"))?,
            0,
        )?))
    }
}

impl Serialize for Literal {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.encode().map_err(ser::Error::custom)?.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Literal {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::decode(&Vec::deserialize(deserializer)?).map_err(de::Error::custom)
    }
}
