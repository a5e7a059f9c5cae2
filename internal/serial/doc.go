// Package serial has cheap stand-ins for code that usually runs one goroutine
// at a time, as under the coroutine engine, and sometimes does not.
package serial
