// Package oracle knows the right outcomes of one input, and judges a run by them.
//
// The right outcomes are those of serial runs, which meet no fault and handle one
// message or request at a time. Each such reference is made when a run first needs
// it, and made again with one source changed, to learn what in it is generated.
//
// A run that fits no reference is compared first with the serial run in its own
// order, and then with all other orders. One that fits only thanks to the holes
// is made again too, to show that its values are generated as the reference's are.
package oracle
