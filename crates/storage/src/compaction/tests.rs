use datafusion::arrow::array::{AsArray, Int64Array, RecordBatch};
use datafusion::arrow::datatypes::{DataType, Int64Type};
use freshet_base::{Clock, Code, ColumnId, Name, Timestamp};
use freshet_catalog::{Definition, Object, ObjectChange};
use freshet_types::Weighted;

use super::*;
use crate::{CacheBudget, Layout, MergeKey, Selection};

const TABLE: ObjectId = ObjectId(1);
static GO_ON: AtomicBool = AtomicBool::new(false);

/// A table of one integer column, which is its key.
struct Fixture {
    store: Store,
    layout: Layout,
    _folder: tempfile::TempDir,
}

impl Fixture {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let budget = CacheBudget { memory_bytes: 1 << 20, disk_bytes: 1 << 24 };
        let sizes = Sizes {
            chunk_rows: 3,
            inline_rows: 2,
            group_rows: 3,
            segment_rows: 1000,
            merge_width: 2,
        };
        let store = Store::open(
            folder.path(),
            Default::default(),
            Clock::starting_at(Timestamp(0)),
            budget,
            sizes,
        )
        .unwrap();
        let owner = Object::new(
            &store.catalog,
            None,
            Name::exact("T"),
            Name::exact("R"),
            Definition::Schema,
        );
        let mut transaction = Transaction::default();
        transaction.catalog.objects.push(ObjectChange::Create(Arc::new(owner)));
        store.commit(transaction).unwrap();
        Self { store, layout: Layout::new([(ColumnId(1), DataType::Int64)]), _folder: folder }
    }

    fn edit(&self, values: &[i64], weights: &[i64]) -> Result<Transaction> {
        let column = Arc::new(Int64Array::from(values.to_vec()));
        let rows = RecordBatch::try_new(self.layout.schema().clone(), vec![column]).unwrap();
        let change = [Weighted { rows, weights: weights.to_vec().into() }];
        let key = MergeKey { columns: &[0], keeps_row_ids: true };
        let edit = self.store.merge(&self.latest(), &self.layout, key, &change)?;
        let mut transaction = Transaction::default();
        transaction.write(TABLE, edit);
        Ok(transaction)
    }

    fn add(&self, values: &[i64], weight: i64) -> Timestamp {
        self.store.commit(self.edit(values, &vec![weight; values.len()]).unwrap()).unwrap();
        self.store.snapshot().at
    }

    fn latest(&self) -> Arc<Version> {
        self.store.latest(TABLE).unwrap()
    }

    /// Each value with its row id.
    fn read(&self, selection: &Selection) -> Vec<(i64, i64)> {
        let pairs = |batch: RecordBatch| {
            let column =
                |index: usize| batch.column(index).as_primitive::<Int64Type>().values().to_vec();
            Ok(column(0).into_iter().zip(column(1)).collect::<Vec<_>>())
        };
        let mut rows = selection.read(&self.layout.with_row_id(), 3, pairs).unwrap().concat();
        rows.sort_unstable();
        rows
    }

    fn rows_at(&self, at: Timestamp) -> Vec<(i64, i64)> {
        let version = self.store.version(TABLE, at).unwrap();
        self.read(&version.parts.iter().map(|part| (part.segment.clone(), part.live())).collect())
    }
}

#[test]
fn compaction_keeps_rows_row_ids_and_earlier_versions_and_is_no_change() {
    let table = Fixture::new();
    let versions: Vec<_> = (0..64)
        .map(|value| {
            let at = table.add(&[value], 1);
            (at, table.rows_at(at))
        })
        .collect();
    let before = table.add(&[5, 6], -1);
    let rows = table.rows_at(before);

    table.store.compact(&GO_ON).unwrap();
    let after = table.store.snapshot().at;
    assert!(table.latest().segments() <= 6);
    assert_eq!(table.rows_at(after), rows);
    assert_eq!(table.store.changes(TABLE, before, after).unwrap().rows(), 0);
    for (at, rows) in versions {
        assert_eq!(table.rows_at(at), rows);
    }
}

#[test]
fn the_swap_carries_over_deletions_made_during_the_rewrite() {
    let table = Fixture::new();
    table.add(&[1, 2, 3, 4], 1);
    table.add(&[5, 6, 7, 8], 1);
    let start = table.add(&[2, 5], -1);
    let inputs = choose(&table.latest(), table.store.sizes);
    let outputs = table.store.rewrite(TABLE, &inputs, &GO_ON).unwrap().unwrap();
    let expected = table.rows_at(table.add(&[3, 8], -1));

    assert!(table.store.swap(TABLE, TABLE, &inputs, outputs).unwrap());
    let end = table.store.snapshot().at;
    assert_eq!(table.latest().segments(), 1);
    assert_eq!(table.rows_at(end), expected);
    let changes = table.store.changes(TABLE, start, end).unwrap();
    assert_eq!(table.read(&changes.inserted), []);
    assert_eq!(table.read(&changes.deleted).iter().map(|row| row.0).collect::<Vec<_>>(), [3, 8]);
}

#[test]
fn a_commit_that_marks_a_compacted_segment_is_refused() {
    let table = Fixture::new();
    table.add(&[1], 1);
    table.add(&[2], 1);
    let late = table.edit(&[1], &[-1]).unwrap();
    table.store.compact(&GO_ON).unwrap();
    assert_eq!(table.store.commit(late).unwrap_err().code(), Code::CONFLICT);
    assert_eq!(table.latest().rows(), 2);
}

#[test]
fn a_merge_keeps_the_row_id_of_a_replaced_key_and_refuses_a_missing_row() {
    let table = Fixture::new();
    let rows = table.rows_at(table.add(&[1, 2], 1));
    table.store.commit(table.edit(&[2, 2], &[-1, 1]).unwrap()).unwrap();
    assert_eq!(table.rows_at(Timestamp::MAX), rows);
    assert_eq!(table.edit(&[1], &[-2]).unwrap_err().code(), Code::ROW_MISSING);
}
