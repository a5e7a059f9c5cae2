package unseen

import (
	"bytes"
	"compress/gzip"
	"context"
	"crypto/aes"
	"crypto/cipher"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"database/sql"
	"encoding/base64"
	"encoding/gob"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"time"
	"uuid"

	"github.com/ackward-dev/ackward/model"
	"github.com/ackward-dev/ackward/props"
)

// secret signs and seals. It protects nothing.
const secret = "thirty-two bytes for a test only"

func sign(text string) string {
	mac := hmac.New(sha256.New, []byte(secret))
	_, _ = mac.Write([]byte(text))
	return base64.RawURLEncoding.EncodeToString(mac.Sum(nil))
}

type cart struct {
	Items, Events []string
	Touched       time.Time
}

func decodeCart(blob []byte) (c cart, err error) {
	if len(blob) > 0 {
		err = gob.NewDecoder(bytes.NewReader(blob)).Decode(&c)
	}
	return c, err
}

// gobCart keeps a cart as one gob.
func gobCart(broken bool) props.Service {
	return props.Service{
		Database: props.SQL{Schema: `CREATE TABLE carts (id TEXT PRIMARY KEY, data BLOB); INSERT INTO carts VALUES ('k-1', NULL)`},
		Start: func(env *props.Env) {
			env.Subscribe("added", "carts", func(ctx context.Context, m model.Message) error {
				return transact(ctx, env.DB, func(tx *sql.Tx) error {
					var blob []byte
					if err := tx.QueryRowContext(ctx, `SELECT data FROM carts WHERE id = ?`, m.Key).Scan(&blob); err != nil {
						return err
					}
					c, err := decodeCart(blob)
					if err != nil || !broken && slices.Contains(c.Events, m.ID) {
						return err
					}
					c.Items, c.Events, c.Touched = append(c.Items, string(m.Payload)), append(c.Events, m.ID), time.Now().UTC()
					var out bytes.Buffer
					if err := gob.NewEncoder(&out).Encode(c); err != nil {
						return err
					}
					return exec(ctx, tx, `UPDATE carts SET data = ? WHERE id = ?`, out.Bytes(), m.Key)
				})
			})
		},
		Input:   props.Messages("added", message("add-1", "k-1", "teapot")),
		Observe: props.Tables("carts"),
	}
}

func declareGobCart(s *props.Service) {
	s.Decode = map[string]props.Decoder{"carts.data": func(blob []byte) (any, error) { return decodeCart(blob) }}
}

// gzipArchive uploads each audit record as a compressed object, and indexes it.
func gzipArchive(broken bool) props.Service {
	return props.Service{
		Database: props.SQL{Schema: `CREATE TABLE archive (event TEXT PRIMARY KEY, object TEXT, taken INTEGER)`},
		Start: func(env *props.Env) {
			env.Subscribe("audit", "archiver", func(ctx context.Context, m model.Message) error {
				now := time.Now().UTC()
				object, taken := now.Format("2006/01/02/150405")+"-"+code(8)+".json.gz", now.Unix()
				if err := exec(ctx, env.DB, `INSERT OR IGNORE INTO archive VALUES (?, ?, ?)`, m.ID, object, taken); err != nil {
					return err
				}
				if !broken {
					if err := env.DB.QueryRowContext(ctx, `SELECT object, taken FROM archive WHERE event = ?`, m.ID).Scan(&object, &taken); err != nil {
						return err
					}
				}
				var body bytes.Buffer
				zip := gzip.NewWriter(&body)
				zip.ModTime = time.Unix(taken, 0)
				_, err := fmt.Fprintf(zip, `{"taken":%d,"record":%s}`, taken, m.Payload)
				if err := errors.Join(err, zip.Close()); err != nil {
					return err
				}
				return send(ctx, env, http.MethodPut, "https://store.example/audit/"+object, body.Bytes(), "Content-Type", "application/gzip")
			})
		},
		Input:     props.Messages("audit", message("au-1", "admin", `{"action":"role.grant","to":"kim"}`)),
		Observe:   props.Tables("archive"),
		Receivers: map[string]props.Receiver{"store.example": {}},
	}
}

// csvPayouts sends what is due to a bank, which pays each line's reference once.
func csvPayouts(broken bool) props.Service {
	flush := func(ctx context.Context, env *props.Env) error {
		rows, err := env.DB.QueryContext(ctx, `SELECT ref, line FROM payouts WHERE sent IS NULL ORDER BY id`)
		if err != nil {
			return err
		}
		defer func() { _ = rows.Close() }()
		var refs []string
		var file []byte
		for batch := code(6); rows.Next(); {
			var ref, line string
			if err := rows.Scan(&ref, &line); err != nil {
				return err
			}
			if refs = append(refs, ref); broken {
				ref = fmt.Sprintf("%s%03d", batch, len(refs))
			}
			file = fmt.Appendf(file, "%s,%s\n", ref, line)
		}
		if err := rows.Err(); err != nil || len(refs) == 0 {
			return err
		}
		if err := send(ctx, env, http.MethodPost, "https://bank.example/bulk", file, "Content-Type", "text/csv"); err != nil {
			return err
		}
		for _, ref := range refs {
			err = errors.Join(err, exec(ctx, env.DB, `UPDATE payouts SET sent = datetime('now') WHERE ref = ?`, ref))
		}
		return err
	}
	return props.Service{
		Database: props.SQL{Schema: `CREATE TABLE payouts (id TEXT PRIMARY KEY, ref TEXT, line TEXT, sent TEXT)`},
		Start: func(env *props.Env) {
			every(env, "flush", 5*time.Second, func(ctx context.Context) error { return flush(ctx, env) })
			env.Subscribe("approved", "payouts", func(ctx context.Context, m model.Message) error {
				line := fmt.Sprintf("%s,%s,%s", m.Key, m.Payload, time.Now().UTC().Format("060102"))
				return exec(ctx, env.DB, `INSERT OR IGNORE INTO payouts VALUES (?, ?, ?, NULL)`, m.ID, uuid.NewV4().String(), line)
			})
		},
		Input:     props.Messages("approved", message("po-1", "seller-a", "120.00"), message("po-2", "seller-b", "75.25")),
		Observe:   props.Tables("payouts"),
		Receivers: map[string]props.Receiver{"bank.example": {}},
	}
}

func declareCSVPayouts(s *props.Service) {
	s.Receivers["bank.example"] = props.Receiver{
		Split: func(body []byte) [][]byte { return bytes.Split(bytes.TrimSpace(body), []byte("\n")) },
		Key: func(_ *http.Request, line []byte) string {
			ref, _, _ := bytes.Cut(line, []byte(","))
			return string(ref)
		},
	}
}

// signedLink stores the download link that a customer's page shows. The link
// works only while its nonce and expiry are those of its row.
func signedLink(broken bool) props.Service {
	upsert := `INSERT INTO links VALUES (?, ?, ?, ?) ON CONFLICT DO UPDATE SET nonce = excluded.nonce, exp = excluded.exp`
	if !broken {
		upsert += `, url = excluded.url`
	}
	return props.Service{
		Database: props.SQL{Schema: `CREATE TABLE links (file TEXT PRIMARY KEY, nonce TEXT, exp INTEGER, url TEXT)`},
		Start: func(env *props.Env) {
			env.Subscribe("exported", "links", func(ctx context.Context, m model.Message) error {
				nonce, exp := rand.Text(), time.Now().Add(48*time.Hour).Unix()
				path := fmt.Sprintf("/exports/%s?Expires=%d&Nonce=%s", m.Payload, exp, nonce)
				return exec(ctx, env.DB, upsert, string(m.Payload), nonce, exp, "https://cdn.example"+path+"&Signature="+sign(path))
			})
		},
		Input:   props.Messages("exported", message("ex-1", "org-2", "ledger.xlsx")),
		Observe: props.Tables("links"),
	}
}

func walletCipher() cipher.AEAD {
	block, err := aes.NewCipher([]byte(secret))
	if err != nil {
		panic(err)
	}
	aead, err := cipher.NewGCMWithRandomNonce(block)
	if err != nil {
		panic(err)
	}
	return aead
}

func openBalance(sealed []byte) (int, error) {
	if len(sealed) == 0 {
		return 0, nil
	}
	plain, err := walletCipher().Open(nil, nil, sealed, nil)
	if err != nil {
		return 0, err
	}
	return strconv.Atoi(string(plain))
}

// sealedWallet adds top-ups to a balance that is encrypted at rest.
func sealedWallet(broken bool) props.Service {
	const read = `SELECT balance FROM wallets WHERE owner = ?`
	return props.Service{
		Database: props.SQL{Schema: processed + `CREATE TABLE wallets (owner TEXT PRIMARY KEY, balance BLOB); INSERT INTO wallets VALUES ('w-1', NULL)`},
		Start: func(env *props.Env) {
			env.Subscribe("top-ups", "wallets", func(ctx context.Context, m model.Message) error {
				cents, err := strconv.Atoi(string(m.Payload))
				if err != nil {
					return err
				}
				var sealed []byte
				if broken {
					if err := env.DB.QueryRowContext(ctx, read, m.Key).Scan(&sealed); err != nil {
						return err
					}
				}
				return once(ctx, env.DB, m.ID, func(tx *sql.Tx) error {
					if !broken {
						if err := tx.QueryRowContext(ctx, read, m.Key).Scan(&sealed); err != nil {
							return err
						}
					}
					balance, err := openBalance(sealed)
					if err != nil {
						return err
					}
					next := walletCipher().Seal(nil, nil, []byte(strconv.Itoa(balance+cents)), nil)
					return exec(ctx, tx, `UPDATE wallets SET balance = ? WHERE owner = ?`, next, m.Key)
				})
			})
		},
		Input:   props.Messages("top-ups", message("t-1", "w-1", "500"), message("t-2", "w-1", "250")),
		Observe: props.Tables("wallets"),
		Broker:  props.Queue{Unordered: true},
	}
}

func declareSealedWallet(s *props.Service) {
	s.Decode = map[string]props.Decoder{"wallets.balance": func(sealed []byte) (any, error) { return openBalance(sealed) }}
}
