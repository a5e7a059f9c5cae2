// Package inproc puts other in-process queues behind the broker contract, as
// thinly as it allows, so that one harness can measure and check them all.
package inproc
