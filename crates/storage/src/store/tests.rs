use std::fs;

use freshet_base::{Interrupt, days};

use super::*;
use crate::fixture::{Fixture, TABLE, open};

#[test]
fn a_refused_commit_leaves_no_file() {
    let table = Fixture::new();
    let mut refused = table.edit(&[1, 2, 3], &[1; 3]).unwrap();
    refused.catalog.requires.push(ObjectId(1000));
    assert_eq!(table.files(), 1);
    assert_eq!(table.store.commit(refused).unwrap_err().code(), Code::CONFLICT);
    assert_eq!((table.files(), table.latest().rows()), (0, 0));
}

#[test]
fn a_clone_of_segments_that_clean_up_has_removed_is_refused() {
    let table = Fixture::new();
    table.add(&[1], 1);
    let unpinned = table.latest();
    table.add(&[1], -1);
    table.store.catalog.clock().jump_to(Timestamp(0) + days(30));
    assert_eq!(table.store.clean_up().unwrap(), 1);

    let mut clone = Transaction::default();
    clone.share(ObjectId(1000), &unpinned);
    let error = table.store.commit(clone).unwrap_err();
    assert!(error.message().contains("no longer in the store"), "{error}");
}

#[test]
fn no_change_is_missed_after_a_clean_up_under_a_clock_that_was_far_ahead() {
    let table = Fixture::new();
    table.add(&[1, 2], 1);
    table.add(&[1], -1);
    table.store.catalog.clock().jump_to(Timestamp(0) + days(400));
    table.store.clean_up().unwrap();

    let table = table.reopen(Timestamp(0) + days(1));
    let before = table.store.snapshot().at;
    let after = table.add(&[3], 1);
    assert_eq!(table.store.changes(TABLE, before, after).unwrap().rows(), 1);
    assert_eq!(table.rows_at(before).len(), 1);
}

#[test]
fn an_emptied_catalog_does_not_take_other_files_with_it() {
    for kept in [format!("{SEGMENTS}/1.parquet"), format!("{STAGES}/1/f"), format!("{CATALOG}-wal")]
    {
        let folder = tempfile::tempdir().unwrap();
        let (catalog, kept) = (folder.path().join(CATALOG), folder.path().join(kept));
        fs::create_dir_all(kept.parent().unwrap()).unwrap();
        fs::write(&kept, "data").unwrap();
        fs::write(&catalog, "").unwrap();

        let error = open(folder.path(), Timestamp(0)).err().unwrap();
        assert!(error.message().contains("is empty"), "{error}");
        assert_eq!([kept, catalog].map(|path| fs::read(path).unwrap().len()), [4, 0]);
    }
}

#[test]
fn the_catalog_of_a_new_store_does_not_take_the_segments_of_another_with_it() {
    let table = Fixture::new();
    table.add(&[1, 2, 3], 1);
    let Fixture { store, folder, .. } = table;
    let other = tempfile::tempdir().unwrap();
    drop((store, open(other.path(), Timestamp(0)).unwrap()));
    fs::copy(other.path().join(CATALOG), folder.path().join(CATALOG)).unwrap();

    let error = open(folder.path(), Timestamp(0)).unwrap().sweep().unwrap_err();
    assert!(error.message().contains("is empty"), "{error}");
    assert_eq!(folder.path().join(SEGMENTS).read_dir().unwrap().count(), 1);
}

#[test]
fn a_backup_into_a_folder_of_the_store_is_refused_and_leaves_that() {
    let table = Fixture::new();
    let segments = table.folder.path().join(SEGMENTS);
    assert!(table.store.back_up(&segments, &Interrupt::default()).is_err());
    table.add(&[1, 2, 3], 1);
    assert_eq!(table.files(), 1);
}
