//! What must be true of a capture schema at any moment, whatever was done to it. It shares no code with the product.

use crate::Sandbox;

/// Each finds what is wrong, in `{cdc}`.
const RULES: [(&str, &str); 7] = [
    (
        "a capture in use has one current generation, and no other has any",
        "SELECT C.ID FROM {cdc}.CAPTURES C LEFT JOIN {cdc}.GENERATIONS G ON G.CAPTURE_ID = C.ID AND G.STATE = 'CURRENT' \
         GROUP BY C.ID, C.STATE, C.GENERATION_ID HAVING C.STATE = 'ACTIVE' AND (COUNT(G.ID) <> 1 OR MIN(G.ID) <> C.GENERATION_ID) \
         OR C.STATE <> 'ACTIVE' AND COUNT(G.ID) > 0",
    ),
    (
        "a capture has at most one successor",
        "SELECT CAPTURE_ID FROM {cdc}.GENERATIONS WHERE STATE IN ('INSTALLING', 'READY') GROUP BY CAPTURE_ID HAVING COUNT(*) > 1",
    ),
    (
        "only a complete mirror owes a compare, and triggers are off only with one or in a lapse",
        "SELECT ID FROM {cdc}.CAPTURES WHERE COALESCE(MIRROR_COMPLETE, 0) = 0 \
         AND (LOGGING IS NOT NULL AND LAPSE IS NULL OR COALESCE(MENDS_ASKED, 0) > COALESCE(MENDS_DONE, 0))",
    ),
    (
        "the horizon is not past the last seal",
        "SELECT ID FROM {cdc}.CAPTURES WHERE STATE = 'ACTIVE' AND HORIZON > SEAL_EPOCH",
    ),
    (
        "a generation has a capture",
        "SELECT ID FROM {cdc}.GENERATIONS WHERE CAPTURE_ID NOT IN (SELECT ID FROM {cdc}.CAPTURES)",
    ),
    (
        "a trigger has a generation",
        "SELECT T.TRIGGER_NAME FROM SYS.TRIGGERS T WHERE T.SCHEMA_NAME = '{cdc}' AND T.TRIGGER_NAME NOT LIKE 'TRIAL%' \
         AND SUBSTRING(T.TRIGGER_NAME, 1, LENGTH(T.TRIGGER_NAME) - 7) NOT IN (SELECT ID FROM {cdc}.GENERATIONS)",
    ),
    (
        "a log has a generation",
        "SELECT T.TABLE_NAME FROM SYS.TABLES T WHERE T.SCHEMA_NAME = '{cdc}' AND T.TABLE_NAME LIKE '%!_________!_LOG' ESCAPE '!' \
         AND SUBSTRING(T.TABLE_NAME, 1, LENGTH(T.TABLE_NAME) - 4) NOT IN (SELECT ID FROM {cdc}.GENERATIONS)",
    ),
];

impl Sandbox {
    /// The rules that the capture schema breaks. One that is gone, or was never used, breaks none.
    pub fn broken_rules(&mut self) -> Vec<&'static str> {
        let mut is_broken = |query: &str| {
            let rows = self.db.try_rows(&query.replace("{cdc}", &self.capture_schema));
            assert!(rows.as_ref().err().is_none_or(|error| error.code != Some(257)), "{rows:?}");
            rows.is_ok_and(|rows| !rows.is_empty())
        };
        RULES.into_iter().filter(|(_, query)| is_broken(query)).map(|(rule, _)| rule).collect()
    }

    #[track_caller]
    pub fn check_records(&mut self) {
        assert_eq!(self.broken_rules(), [""; 0], "the capture schema breaks these rules");
    }
}
