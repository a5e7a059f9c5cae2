// Package adapter has what the adapters for real brokers have in common: the
// packages jetstream, kafka, postgres, rabbitmq and redis.
//
// Each has a function Open that takes a URL and [Options] and returns a
// [Broker], so a program changes its broker by changing one name. What only one
// broker can be told is in that package's Config, which has the same Open:
//
//	kafka.Open(ctx, url, options)
//	kafka.Config{Partitions: 16}.Open(ctx, url, options)
package adapter
