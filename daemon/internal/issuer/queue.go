package issuer

// queue is orders in the order of their arrival. It links the orders themselves, so waiting allocates nothing.
type queue struct {
	head, tail *Order
	missing    int // how many IDs they still need
}

func (q *queue) push(order *Order) {
	order.queue, order.previous = q, q.tail
	if q.tail == nil {
		q.head = order
	} else {
		q.tail.next = order
	}
	q.tail = order
	q.missing += order.missing
}

func (q *queue) remove(order *Order) {
	if order.previous == nil {
		q.head = order.next
	} else {
		order.previous.next = order.next
	}
	if order.next == nil {
		q.tail = order.previous
	} else {
		order.next.previous = order.previous
	}
	order.queue, order.previous, order.next = nil, nil, nil
	q.missing -= order.missing
}
