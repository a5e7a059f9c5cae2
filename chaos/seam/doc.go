// Package seam is the interface between a service check and one kind of
// resource, such as a database, a cache or an HTTP server. The check's own
// seams use nothing else, so a seam for another client can live in any module.
//
// A seam has two halves:
//
//   - Its [Resource] is reset before each run, hands each instance of the
//     service a client, and gives its state as [Record]s, which the check compares.
//   - That client takes every call to the instance's [Gate]. The gate deals with
//     what can befall any call, such as a crash or a stall, and may hand back a
//     fault, which the client carries out with the error that the real one would return.
//
// A call looks like this:
//
//	turn, err := gate.Enter(ctx, seam.Step{Op: chaos.OpCall, Text: "SET", Receiver: "cache", Offer: faults, Down: chaos.CallFailed})
//	if err != nil {
//		return err
//	}
//	var res seam.Result
//	if turn.Fault().Class() != chaos.Refused {
//		res.Writes = store.set(key, value)
//	}
//	if turn.Fault() != chaos.None {
//		res.Err = seam.ErrReset
//	}
//	turn.Leave(res)
//	return res.Err
//
// A seam offers the faults of package chaos, or its own from [chaos.NewFault].
// The service gets its client from props.Env.Connect, and the test observes its
// state with props.Records. The module in examples/kvseam is a whole seam.
package seam
