package bare

import (
	"context"
	"encoding/binary"
	"slices"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"
)

// rowSize messages make a row, and two such rows fill a block of the server.
const rowSize = 24

// PostgresPacked is [Postgres] with many messages in each row, as the adapter
// stores them. Only the ids still have a row each.
func PostgresPacked(ctx context.Context, url, name string) (Queue, error) {
	t, err := openTable(ctx, url, name, "(seq bigint PRIMARY KEY, data bytea) WITH (toast_tuple_target = 8160)")
	return packedTable{t}, err
}

type packedTable struct{ *table }

func (t packedTable) send(ctx context.Context, msgs []message) error {
	ids, row := make([]string, 0, len(msgs)), make([]byte, 0, len(msgs)*(payloadSize+40))
	var rows pgtype.FlatArray[[]byte]
	for some := range slices.Chunk(msgs, rowSize) {
		for _, m := range some {
			ids, row = append(ids, m.id), appendField(appendField(appendField(row, m.id), m.key), m.payload)
		}
		rows, row = append(rows, row), row[len(row):]
	}
	return t.insert(ctx, ids,
		"INSERT INTO messages SELECT (SELECT nextval('seq')) + generate_series(1, cardinality($1::bytea[])), unnest($1::bytea[])", rows)
}

func appendField[T string | []byte](row []byte, field T) []byte {
	return append(binary.AppendUvarint(row, uint64(len(field))), field...)
}

func (t packedTable) consume(ctx context.Context, acked func(int)) error {
	return t.drain(ctx, acked, (receiveSize+rowSize-1)/rowSize, func(rows pgx.Rows) (last int64, n int, err error) {
		var row []byte
		_, err = pgx.ForEachRow(rows, []any{&last, &row}, func() error {
			for ; len(row) > 0; n++ {
				for range 3 {
					size, width := binary.Uvarint(row)
					row = row[width+int(size):]
				}
			}
			return nil
		})
		return last, n, err
	})
}
