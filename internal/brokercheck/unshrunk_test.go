package brokercheck

import (
	"strings"
	"testing"

	"github.com/ackward-dev/ackward/model"
)

func TestBlameOnServer(t *testing.T) {
	// A letter publishes and confirms that message, a capital applies it, and ! is the kill.
	for steps, want := range map[string]model.Guarantees{
		"a!bB":  model.SurvivesKill,
		"b!a":   model.SurvivesKill, // the kill may have taken the subscription
		"bBa!":  model.SurvivesKill,
		"abB!":  0, // overtaken before the kill
		"!bBa":  0, // sent when all was well again
		"abBcC": 0,
	} {
		var history []model.Event
		for _, step := range strings.Split(steps, "") {
			switch id := strings.ToLower(step); step {
			case "!":
				history = append(history, model.Event{Op: model.OpCrash, By: brokerName})
			case id:
				history = append(history, model.Event{Op: model.OpPublish, ID: id, Key: "k"}, model.Event{Op: model.OpConfirm, ID: id})
			default:
				history = append(history, model.Event{Op: model.OpEffect, ID: id, Sub: "s"})
			}
		}
		if got := BlameOnServer(model.Violation{Kind: model.Lost, ID: "a", Sub: "s"}, model.SurvivesKill, history); got != want {
			t.Errorf("%s: blamed %q, want %q", steps, got, want)
		}
	}
}
