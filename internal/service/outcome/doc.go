// Package outcome compares what two runs of a service have left behind. It runs
// nothing, and knows nothing of SQL or HTTP.
//
// An [Outcome] is a list of records. Some of their values are generated, and
// differ between two runs that are both right. [Learn] finds those by
// experiment: it is given further samples of one run, each made with one
// [Source] changed, and whatever changes with them becomes a hole in a [Pattern].
// No name, word or layout of a value has a part in that.
//
// [Pattern.Compare] then tells whether another outcome fits: all that is not a
// hole must be equal, and ids must link the same records. A [Trial] tells
// whether what fills a hole is drawn as it was in the pattern's own run.
package outcome
