package hetzner

import "strconv"

const (
	defaultPerPage = 25
	maxPerPage     = 50
)

type pagination struct {
	Page         int  `json:"page"`
	PerPage      int  `json:"per_page"`
	PreviousPage *int `json:"previous_page"`
	NextPage     *int `json:"next_page"`
	LastPage     int  `json:"last_page"`
	TotalEntries int  `json:"total_entries"`
}

// page replies with the part of rows that the query asks for.
func page[T, Wire any](c *call, key string, rows []T, render func(T) Wire) (reply, error) {
	number, numberErr := c.positive("page", 1)
	size, sizeErr := c.positive("per_page", defaultPerPage)
	if err := firstOf(numberErr, sizeErr); err != nil {
		return refuse(err)
	}
	size = min(size, maxPerPage)
	p := pagination{Page: number, PerPage: size, LastPage: max(1, (len(rows)+size-1)/size), TotalEntries: len(rows)}
	if number > 1 {
		p.PreviousPage = new(number - 1)
	}
	if number < p.LastPage {
		p.NextPage = new(number + 1)
	}
	rows = rows[min((number-1)*size, len(rows)):min(number*size, len(rows))]
	return replyOK(object{key: collect(rows, render), "meta": object{"pagination": p}})
}

func (c *call) positive(parameter string, fallback int) (int, error) {
	if !c.query.Has(parameter) {
		return fallback, nil
	}
	n, err := strconv.ParseInt(c.query.Get(parameter), 10, 24)
	if err != nil || n < 1 {
		return 0, invalid(parameter, "must be a positive number")
	}
	return int(n), nil
}

func itself[T any](v T) T { return v }
