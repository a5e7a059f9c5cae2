package postgres_test

import (
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/ackward-dev/ackward/impl/postgres"
	"github.com/ackward-dev/ackward/model"
)

func TestEveryQueryMode(t *testing.T) {
	r := newRig(t, "")
	for _, mode := range []string{"simple_protocol", "exec", "describe_exec", "cache_describe", "cache_statement"} {
		r.options.Prefix = mode
		r.exercise(r.open("&default_query_exec_mode=" + mode))
	}
	r.exercise(r.open("&statement_cache_capacity=0&description_cache_capacity=0"))
}

func TestEveryIsolationLevel(t *testing.T) {
	r := newRig(t, "")
	for _, level := range []string{"repeatable read", "serializable"} {
		r.options.Prefix = level
		r.exec("ALTER DATABASE " + r.name + " SET default_transaction_isolation = '" + level + "'")
		r.exercise(r.open(""))
	}
}

func TestEncodingOtherThanUTF8(t *testing.T) {
	r := newRig(t, "ENCODING 'LATIN1' TEMPLATE template0")
	r.exercise(r.open(""))
}

func TestPublicationOfAllTables(t *testing.T) {
	r := newRig(t, "")
	r.exec("CREATE PUBLICATION everything FOR ALL TABLES")
	r.exercise(r.open(""))
	r.want(withoutReplicaIdentity, "[]")
}

const withoutReplicaIdentity = `SELECT ARRAY(
	SELECT relname::text FROM pg_class c WHERE relnamespace::regnamespace::text LIKE 'ackward%' AND relkind = 'r' AND relreplident <> 'f'
	AND NOT EXISTS (SELECT FROM pg_index WHERE indrelid = c.oid AND indisprimary))`

func (r *rig) declares(b interface{ Guarantees() model.Guarantees }, without model.Guarantees) {
	r.Helper()
	if missing := postgres.Guarantees &^ b.Guarantees(); missing != without {
		r.Errorf("it declares all but %q, want all but %q", missing, without)
	}
}

func TestCommitsThatDoNotWait(t *testing.T) {
	const durable = model.SurvivesKill | model.SurvivesPowerLoss
	r := newRig(t, "")
	b := r.open("")
	r.declares(b, 0)
	r.declares(r.open("&synchronous_commit=off"), durable)

	// The first broker has not connected its pool yet, and has made its promise.
	r.exec("ALTER DATABASE " + r.name + " SET synchronous_commit = off")
	r.declares(r.open(""), durable)
	r.exec(`CREATE FUNCTION waits() RETURNS trigger LANGUAGE plpgsql AS $$
		BEGIN ASSERT current_setting('synchronous_commit') <> 'off', 'the commit does not wait'; RETURN NULL; END $$;
		CREATE TRIGGER waits AFTER INSERT OR DELETE ON ackward_default.messages EXECUTE FUNCTION waits();
		CREATE TRIGGER waits AFTER INSERT ON ackward_default.syncs EXECUTE FUNCTION waits()`)
	r.exercise(b)

	r.options.Prefix, r.config.Unlogged = "fast", true
	r.exercise(r.open("&synchronous_commit=on"))
	r.config.Unlogged = false
	r.declares(r.open("&synchronous_commit=on"), durable)
}

func TestServerThatStopsSyncing(t *testing.T) {
	r := newRig(t, "")
	b := r.open("")
	r.subscribe(b, "t", "s")
	for _, setting := range []string{"fsync", "full_page_writes"} {
		set := func(value string) {
			r.exec("ALTER SYSTEM SET " + setting + " = " + value)
			r.exec("SELECT pg_reload_conf()")
			r.await("SHOW "+setting, value)
		}
		set("off")
		r.declares(r.open(""), model.SurvivesPowerLoss)
		r.fails(b.Publish(r.ctx, named("t", "a1")...), setting)
		set("on")
	}
	r.ok(b.Publish(r.ctx, named("t", "a1")...))
}

// A standby says of itself what this database says.
func TestServerThatTakesNoWrites(t *testing.T) {
	r := newRig(t, "")
	r.open("")
	r.exec("ALTER DATABASE " + r.name + " SET default_transaction_read_only = on")
	_, err := r.tryOpen("")
	r.fails(err, "read only")
}

func TestFailoverWithoutASynchronousStandby(t *testing.T) {
	r := newRig(t, "")
	address, err := url.Parse(r.url)
	r.ok(err)
	r.url = strings.Replace(r.url, address.Host, address.Host+","+address.Host, 1)
	r.declares(r.open(""), model.SurvivesKill|model.SurvivesPowerLoss|model.AcksStick|model.NacksStick|model.Exclusive|model.StaleAcksRefused|model.Dedup)
}

func TestIDsAreForgotten(t *testing.T) {
	r := newRig(t, "")
	r.config.DedupWindow = time.Millisecond
	r.exercise(r.open(""))
	r.await("SELECT count(*) FROM ackward_default.seen", "0")
}
