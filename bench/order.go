package main

import (
	"context"
	"fmt"
	"math/rand/v2"
)

// An Order is the small job's params: about 150 bytes of JSON. (net/rpc needs exported types.)
type Order struct {
	ID      int    `json:"id"`
	Address string `json:"address"`
	Items   []Item `json:"items"`
}

// An Item is one line of an order.
type Item struct {
	SKU   string `json:"sku"`
	Qty   int    `json:"qty"`
	Price int    `json:"price"`
}

// A Receipt is the small job's result.
type Receipt struct {
	ID    int `json:"id"`
	Total int `json:"total"`
}

// total is the small job. php/total.php is the same in PHP.
func total(o Order) Receipt {
	r := Receipt{ID: o.ID}
	for _, item := range o.Items {
		r.Total += item.Qty * item.Price
	}
	return r
}

// orders are made ahead, so that making them is not measured. Their number is prime, so that every
// caller meets all of them.
var orders = makeOrders(1009)

func makeOrders(n int) []Order {
	random := rand.New(rand.NewPCG(1, 2))
	streets := []string{"Elm St", "Harbour Road", "Rue Cler", "Königstraße", "Via Po"}
	made := make([]Order, n)
	for i := range made {
		made[i].Address = fmt.Sprintf("%d %s", 1+random.IntN(999), streets[random.IntN(len(streets))])
		for range 3 {
			sku := fmt.Sprintf("%c%d", 'A'+random.IntN(26), random.IntN(1000))
			made[i].Items = append(made[i].Items, Item{sku, 1 + random.IntN(9), 1 + random.IntN(9999)})
		}
	}
	return made
}

// checkOrder runs the job with the given number and checks its result.
func checkOrder(ctx context.Context, call orderFunc, number int) error {
	order := orders[number%len(orders)]
	order.ID = number
	got, err := call(ctx, order)
	if err != nil {
		return err
	}
	if want := total(order); got != want {
		return fmt.Errorf("wrong result: got %+v, want %+v", got, want)
	}
	return nil
}
