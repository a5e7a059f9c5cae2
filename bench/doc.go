// Package bench measures a broker from publish to ack, and checks the same run
// for lost, repeated and reordered messages. A run that did not hold has no
// speed.
//
// Call [Run] with a [Load] and one [Target] for each broker:
//
//	results, err := bench.Run(ctx, bench.Load{Batch: 256}, target)
//
// The rest, by purpose:
//
//   - What to measure: [Load], [Check], [Target].
//   - What was measured: [Result], [Speed], [Latency], [Limit].
//   - Latency against load: [Sweep].
//   - Output: [WriteTable], [WriteBenchstat], and [Report] for JSON.
//   - The regression gate: [Compare].
package bench
