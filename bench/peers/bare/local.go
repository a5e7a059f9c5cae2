package bare

import (
	"errors"
	"os"
	"time"

	"github.com/ackward-dev/ackward/model"
)

// Channel returns the messages a second that pass through a buffered channel
// from one goroutine to another, which counts them. There are no ids to make,
// no keys to order and no acks, so no queue can do much better.
func Channel(d time.Duration) float64 {
	const burst = 1 << 14
	channel := make(chan model.Message, 8192)
	began := time.Now()
	go func() {
		defer close(channel)
		m := model.Message{ID: "id", Topic: "topic", Key: keys[0], Payload: noise[:payloadSize]}
		for time.Since(began) < d {
			for range burst {
				channel <- m
			}
		}
	}()
	n := 0
	for range channel {
		n++
	}
	return float64(n) / time.Since(began).Seconds()
}

// Sync returns how many times a second one goroutine can write a message over
// blocks that a temporary file already has, and sync it.
func Sync(d time.Duration) (_ float64, err error) {
	const size, record = 16 << 20, payloadSize + 48
	file, err := os.CreateTemp("", "bare-sync-")
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, file.Close(), os.Remove(file.Name())) }()
	// A page at a time, since after one large write Linux may cache the file in
	// larger units, and sync a whole one for each small write.
	for page, at := make([]byte, 4096), 0; at < size && err == nil; at += len(page) {
		_, err = file.Write(page)
	}
	if err = errors.Join(err, file.Sync()); err != nil {
		return 0, err
	}
	n, began := 0, time.Now()
	for ; time.Since(began) < d; n++ {
		if _, err := file.WriteAt(noise[:record], int64(n*record%(size-record))); err != nil {
			return 0, err
		}
		if err := syncData(file); err != nil {
			return 0, err
		}
	}
	return float64(n) / time.Since(began).Seconds(), nil
}
