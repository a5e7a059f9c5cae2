// Package sqlseam puts a real SQLite or PostgreSQL database behind a *sql.DB
// whose every call is a step. It imports no driver.
//
// [Open] creates a database that serves one run after another. The driver of each
// instance's pool is a [Client], which also serves libraries that do without database/sql.
//
// The real connections outlive runs and stay outside their bubbles. A service
// holds only a [Session], which borrows one. Results are read whole before a
// call returns, and a wait for a lock is a wait in the scheduler, so that
// neither can hang a run. The database's clock follows the run's.
package sqlseam
