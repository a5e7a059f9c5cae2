// Package service presents a user's service to the search as a system.
//
// Its packages each do one part of a run's road:
//
//   - host runs the service, on the rules of queue.
//   - oracle judges the run by serial runs, which outcome compares it with.
//   - diagnose names what is wrong, as one of the causes in finding.
//
// This package joins them. Before the search, a preflight refuses a check that
// could not fail. After it, a few more runs begin just before midnight, and for a
// violation it works out which declarations would settle it.
package service
