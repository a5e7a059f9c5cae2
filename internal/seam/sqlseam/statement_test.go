package sqlseam

import (
	"strings"
	"testing"
)

func TestStatementsAreTold(t *testing.T) {
	for sql, want := range map[string]kind{
		"select * from t for update skip locked":                 reads,
		"SELECT 'update; delete'":                                reads,
		"WITH x AS (SELECT 1 FOR NO KEY UPDATE) SELECT 1":        reads,
		"ROLLBACK TO SAVEPOINT sp1":                              reads,
		"-- name: Pay :exec\n-- don't\nUPDATE t SET s = 'x';":    writes,
		"/* it's */ with d as (delete from t) select 1":          writes,
		"BEGIN; UPDATE t SET n = 1; COMMIT":                      writes,
		"begin isolation level serializable":                     begins,
		"COMMIT;":                                                commits,
		"rollback":                                               rollsBack,
		"CREATE TRIGGER x AFTER INSERT ON t BEGIN SELECT 1; END": alters,
	} {
		if got := parse(sql).kind; got != want {
			t.Errorf("%q is of kind %d, not %d", sql, got, want)
		}
	}
}

func TestAWriteNamesItsTables(t *testing.T) {
	for sql, want := range map[string]string{
		`insert into Shop.Orders(id) values (1.5) on conflict (id) do update set n = 1`:      "orders",
		`UPDATE OR IGNORE "Odd name" SET note = 'into x'`:                                    "odd name",
		"WITH d AS (DELETE FROM ONLY a RETURNING *) INSERT INTO `b` SELECT * FROM d":         "a,b",
		`UPDATE größen SET n = 1 WHERE id IN (SELECT id FROM größen FOR UPDATE SKIP LOCKED)`: "größen",
	} {
		if got := strings.Join(parse(sql).targets, ","); got != want {
			t.Errorf("%s writes to %s", sql, got)
		}
	}
}

func TestOnlyTheDatabaseOfAURLChanges(t *testing.T) {
	got, _, err := relocate("postgres://ada:pw@db:5432/shop?dbname=shop&options=-c%20x%3D1", "ackward_1")
	if want := "postgres://ada:pw@db:5432/ackward_1?options=-c%20x%3D1"; got != want || err != nil {
		t.Errorf("got %s, %v", got, err)
	}
}
