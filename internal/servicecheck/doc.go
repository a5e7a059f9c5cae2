// Package servicecheck runs a user's service as a system to search, and judges
// each run by comparing it with runs that meet no fault.
//
// A world is one run. Its instances host the service's code, and each is the
// gate of its own calls: the database and HTTP seams, and the consumers of the
// world's queue, take every step there. When the world has come to rest, its
// outcome is what can be observed.
//
// The oracle owns the references: outcomes of serial runs, which handle one
// message or request at a time. It runs each twice, on another clock and other
// sequences, to learn which values are generated, and compares modulo those. If
// no reference fits, a diagnosis names the difference.
//
// Before the search, a preflight refuses a check that could not fail. After it,
// a few more runs begin just before midnight.
package servicecheck
