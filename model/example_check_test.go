package model_test

import (
	"fmt"

	"github.com/ackward-dev/ackward/model"
)

func ExampleCheck() {
	result := model.Check([]model.Event{
		{Op: model.OpSubscribe, Sub: "warehouse", Topic: "orders"},
		{Op: model.OpPublish, ID: "evt-1001", Topic: "orders"},
		{Op: model.OpConfirm, ID: "evt-1001"},
		{Op: model.OpEffect, ID: "evt-1001", Sub: "warehouse"},
		{Op: model.OpEffect, ID: "evt-1001", Sub: "warehouse"},
		{Op: model.OpDrained},
	})
	v := result.Violations[0]
	fmt.Println(result.Verdict, v.Kind, v.ID, v.Events)
	// Output: violated duplicate-effect evt-1001 [3 4]
}
