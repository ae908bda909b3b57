//! GET_DDL gives statements that make the same objects again.

use crate::support::{Client, TINY, options, with_stack};

const OBJECTS: [(&str, &str); 10] = [
    ("TAG", "tier ALLOWED_VALUES 'gold', 'it''s'"),
    ("SEQUENCE", "ids START 5 INCREMENT 2"),
    (
        "TABLE",
        r#"t ("k ey" INT PRIMARY KEY RELY, n INT DEFAULT ids.NEXTVAL COMMENT 'a\\b') CLUSTER BY (n) WITH TAG (tier = 'it''s')"#,
    ),
    ("VIEW", "v (m COMMENT 'many') COMMENT = 'view' AS SELECT n FROM t"),
    (
        "DYNAMIC TABLE",
        "d (m NUMBER(20) COMMENT 'c') SCHEDULER = DISABLE WAREHOUSE = compute_wh FROZEN WHERE (m < 3) CLUSTER BY (m) AS SELECT m FROM v",
    ),
    (
        "TASK",
        "k SCHEDULE = '1 HOUR' TIMEZONE = 'Asia/Tokyo' COMMENT = 'task' WHEN 1 < 2 AS DELETE FROM t",
    ),
    ("STREAM", "s ON TABLE t APPEND_ONLY = TRUE COMMENT = 'stream'"),
    (
        "STORAGE LIFECYCLE POLICY",
        "y AS (n INT) RETURNS BOOLEAN -> n < 0 ARCHIVE_TIER = COLD ARCHIVE_FOR_DAYS = 200",
    ),
    (
        "DYNAMIC TABLE",
        "c (n INT) TARGET_LAG = DOWNSTREAM WAREHOUSE = compute_wh REFRESH USING (INSERT INTO SELF SELECT n FROM t CHANGES())",
    ),
    ("PIPE", "p AUTO_INGEST = TRUE AS COPY INTO t FROM @%t"),
];

#[test]
fn the_ddl_of_each_object_makes_the_same_object() {
    with_stack(|| {
        let [mut original, mut copy] = [(); 2].map(|()| Client::open(options(TINY)));
        for (kind, definition) in OBJECTS {
            original.run(&format!("CREATE {kind} {definition}"));
            let get =
                format!("SELECT GET_DDL('{kind}', '{}')", definition.split(' ').next().unwrap());
            let ddl = original.run(&get).remove(0);
            copy.run(&ddl);
            assert_eq!(copy.run(&get), [ddl]);
        }
    });
}
