package model

// A Checker judges a history one event at a time. The zero value is ready to
// use. It is not safe for concurrent use.
type Checker struct{}

// Add appends events to the history.
func (c *Checker) Add(...Event) {}

// Result judges the events added so far.
func (c *Checker) Result() Result { return Result{Reason: "no rule is checked yet"} }

// Reset empties the history and keeps the memory for the next one.
func (c *Checker) Reset() {}

// Check judges a whole history.
func Check(history []Event) Result {
	var c Checker
	c.Add(history...)
	return c.Result()
}
