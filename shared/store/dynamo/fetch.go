package dynamo

import (
	"context"
	"iter"
	"slices"
	"sync"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"
	"golang.org/x/sync/errgroup"

	"github.com/waypost/waypost/shared/store"
)

const (
	// maxItems is how many items fit in one transaction or batch.
	maxItems = 100
	// maxParallel bounds the requests that one call has in flight.
	maxParallel = 16
)

// inParallel calls do for every value, even after a failure, and returns the first error.
func inParallel[T any](values []T, do func(T) error) error {
	var group errgroup.Group
	group.SetLimit(maxParallel)
	for _, value := range values {
		group.Go(func() error { return do(value) })
	}
	return group.Wait()
}

// get reads one item. Like getAll and query, it shows an item's old value while
// a committed transaction is still being applied to it.
func (s *Store) get(ctx context.Context, key store.Key) (item, error) {
	out, _, err := call(ctx, s.timeout, s.client.GetItem, &dynamodb.GetItemInput{TableName: s.table, Key: newItem(key), ConsistentRead: aws.Bool(true)})
	if err != nil || len(out.Item) == 0 {
		return nil, err
	}
	return out.Item, nil
}

// getAll reads distinct items, each at its own moment.
func (s *Store) getAll(ctx context.Context, keys []store.Key) (map[store.Key]item, error) {
	found := make(map[store.Key]item, len(keys))
	if len(keys) == 1 {
		it, err := s.get(ctx, keys[0])
		found[keys[0]] = it
		return found, err
	}
	var mu sync.Mutex
	batches := slices.Collect(slices.Chunk(keys, maxItems))
	err := inParallel(batches, func(batch []store.Key) error {
		items, err := s.getBatch(ctx, batch)
		mu.Lock()
		defer mu.Unlock()
		for _, it := range items {
			found[it.key()] = it
		}
		return err
	})
	return found, err
}

func (s *Store) getBatch(ctx context.Context, keys []store.Key) (items []item, err error) {
	var unread []map[string]types.AttributeValue
	for _, key := range keys {
		unread = append(unread, newItem(key))
	}
	err = retryContended(ctx, retryWindow, func() error {
		request := map[string]types.KeysAndAttributes{*s.table: {Keys: unread, ConsistentRead: aws.Bool(true)}}
		out, _, err := call(ctx, s.timeout, s.client.BatchGetItem, &dynamodb.BatchGetItemInput{RequestItems: request})
		if err != nil {
			return err
		}
		for _, it := range out.Responses[*s.table] {
			items = append(items, it)
		}
		unread = out.UnprocessedKeys[*s.table].Keys
		if len(unread) > 0 {
			return errContended
		}
		return nil
	})
	return items, err
}

// getTogether reads distinct items as of one moment. It returns errContended while a
// transaction is being applied to any of them, so an absence in it is proof.
func (s *Store) getTogether(ctx context.Context, keys ...store.Key) ([]item, error) {
	gets := make([]types.TransactGetItem, len(keys))
	for i, key := range keys {
		gets[i].Get = &types.Get{TableName: s.table, Key: newItem(key)}
	}
	out, _, err := call(ctx, s.timeout, s.client.TransactGetItems, &dynamodb.TransactGetItemsInput{TransactItems: gets})
	if _, err := cancellation(err); err != nil {
		return nil, err
	}
	items := make([]item, len(keys))
	for i, response := range out.Responses {
		if len(response.Item) > 0 {
			items[i] = response.Item
		}
	}
	return items, nil
}

// query yields the items that meet a key condition, in order. It asks for
// pageSize of them, and for twice as many each time that was not enough.
func (s *Store) query(ctx context.Context, keys condition, pageSize int) iter.Seq2[item, error] {
	const largestPage = 1 << 14 // more than fit in DynamoDB's 1 MB
	return func(yield func(item, error) bool) {
		in := dynamodb.QueryInput{
			TableName: s.table, ConsistentRead: aws.Bool(true),
			KeyConditionExpression: keys.expression, ExpressionAttributeValues: keys.values,
		}
		for ; ; pageSize *= 2 {
			pageSize = min(max(pageSize, 1), largestPage)
			in.Limit = aws.Int32(int32(pageSize))
			out, _, err := call(ctx, s.timeout, s.client.Query, &in)
			if err != nil {
				yield(nil, err)
				return
			}
			for _, it := range out.Items {
				if !yield(it, nil) {
					return
				}
			}
			in.ExclusiveStartKey = out.LastEvaluatedKey
			if len(in.ExclusiveStartKey) == 0 {
				return
			}
		}
	}
}
