package metrics_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/wproto/wproto/spawner"
	"github.com/wproto/wproto/spawner/metrics"
)

func ExampleHandler() {
	pool, err := spawner.NewPool(context.Background(), spawner.Config{})
	if err != nil {
		panic(err)
	}
	handler := metrics.Handler("commands", pool) // for an http.Server
	check := func() {
		response := httptest.NewRecorder()
		handler.ServeHTTP(response, httptest.NewRequest(http.MethodGet, "/healthz", nil))
		fmt.Print(response.Code, " ", response.Body)
	}

	check()
	pool.Close()
	check()
	// Output:
	// 200 ok
	// 503 the pool is closed
}

func ExampleNewCollector() {
	pool, err := spawner.NewPool(context.Background(), spawner.Config{Workers: 4})
	if err != nil {
		panic(err)
	}
	defer pool.Close()
	registry := prometheus.NewRegistry() // or the one that the program has
	registry.MustRegister(metrics.NewCollector("commands", pool))

	families, err := registry.Gather()
	for _, family := range families {
		if family.GetName() == "wproto_pool_size" {
			fmt.Println(family.GetMetric()[0].GetGauge().GetValue(), err)
		}
	}
	// Output: 4 <nil>
}
