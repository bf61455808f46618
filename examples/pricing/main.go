// Pricing is an HTTP service that prices orders in a PHP application. SIGHUP moves it to the release at ROOT/current.
//
//	go run . [-isolate] [-port N] ROOT
package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"log"
	"net/http"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/spawner"
)

type order struct {
	Tenant string         `json:"tenant"`
	Items  map[string]int `json:"items"`
	Coupon string         `json:"coupon"`
}

type quote struct {
	Cents   int64  `json:"cents"`
	Release string `json:"release"`
}

func main() {
	isolate := flag.Bool("isolate", false, "run each job in a fork")
	port := flag.Int("port", 8080, "the port on 127.0.0.1")
	flag.Parse()
	if flag.NArg() != 1 {
		log.Fatal("usage: pricing [-isolate] [-port N] ROOT")
	}
	deploys := make(chan os.Signal, 1)
	signal.Notify(deploys, syscall.SIGHUP)
	pool, err := start(context.Background(), flag.Arg(0), *isolate)
	if err != nil {
		log.Fatal(err)
	}
	go func() {
		for range deploys {
			// Reload follows the link afresh.
			if err := pool.Reload(context.Background(), spawner.Config{}); err != nil {
				log.Print("the old release stays: ", err)
			}
		}
	}()
	log.Fatal(errors.Join(http.ListenAndServe(fmt.Sprint("127.0.0.1:", *port), routes(pool)), pool.Close()))
}

func start(ctx context.Context, root string, isolate bool) (*spawner.Pool, error) {
	root, err := filepath.Abs(root)
	if err != nil {
		return nil, err
	}
	return spawner.NewPool(ctx, spawner.Config{
		Command: []string{"php", "worker.php"},
		Dir:     filepath.Join(root, "current"),
		Env:     []string{"SHOP_DATA=" + root, fmt.Sprint("SHOP_ISOLATE=", isolate)},
		Workers: 2,
		Timeout: 10 * time.Second,
	})
}

func routes(runner wproto.Runner) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("POST /{tenant}/price", func(w http.ResponseWriter, r *http.Request) {
		var o order
		if err := json.NewDecoder(http.MaxBytesReader(w, r.Body, 1<<20)).Decode(&o); err != nil || len(o.Items) == 0 {
			http.Error(w, `the body must be like {"items": {"anvil": 2}}, and under 1 MiB`, http.StatusBadRequest)
			return
		}
		o.Tenant = r.PathValue("tenant")

		// If the client hangs up, the job is cancelled.
		q, err := wproto.Call[quote](r.Context(), runner, "price", o)
		var refusal *wproto.Error
		switch {
		case err == nil:
			w.Header().Set("Content-Type", "application/json")
			_ = json.NewEncoder(w).Encode(q) // it fails only if the client has gone
		case errors.As(err, &refusal) && refusal.Code >= 400 && refusal.Code < 500:
			http.Error(w, refusal.Message, refusal.Code)
		default:
			log.Print(err)
			http.Error(w, "pricing failed", http.StatusBadGateway)
		}
	})
	return mux
}
