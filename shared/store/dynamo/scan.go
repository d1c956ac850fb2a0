package dynamo

import (
	"context"
	"strconv"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"

	"github.com/waypost/waypost/shared/store"
)

// Scan implements store.Store.
func (s *Store) Scan(ctx context.Context, prefixes []string, visit func(store.Record) error) error {
	return s.scan(ctx, prefixes, func(page []item) error {
		now := s.now()
		for _, it := range page {
			if !it.live(now) {
				continue
			}
			if err := visit(it.record(it.key(), now)); err != nil {
				return err
			}
		}
		return nil
	})
}

// Armed implements store.Store.
func (s *Store) Armed(ctx context.Context) (map[string][]string, error) {
	armed := map[string][]string{}
	err := s.scan(ctx, []string{counterPrefix}, func(page []item) error {
		for _, it := range page {
			inbox := strings.TrimPrefix(it.text(attrPartition), counterPrefix)
			armed[inbox] = it.counter(inbox).watchers
		}
		return nil
	})
	return armed, err
}

// namesUnder returns what follows prefix in each partition that has it.
func (s *Store) namesUnder(ctx context.Context, prefix string) (names []string, _ error) {
	err := s.scan(ctx, []string{prefix}, func(page []item) error {
		for _, it := range page {
			names = append(names, strings.TrimPrefix(it.text(attrPartition), prefix))
		}
		return nil
	})
	return names, err
}

// scan visits, a page at a time, the items whose partitions have one of the prefixes.
func (s *Store) scan(ctx context.Context, prefixes []string, visit func([]item) error) error {
	if len(prefixes) == 0 {
		return nil
	}
	var tests []string
	values := item{}
	for i, prefix := range prefixes {
		name := ":prefix" + strconv.Itoa(i)
		tests = append(tests, "begins_with(pk, "+name+")")
		values[name] = text(prefix)
	}
	in := dynamodb.ScanInput{
		TableName: s.table, ConsistentRead: aws.Bool(true), FilterExpression: aws.String(strings.Join(tests, " OR ")), ExpressionAttributeValues: values,
	}
	for {
		out, err := retryForResult(ctx, func() (*dynamodb.ScanOutput, error) {
			out, _, err := call(ctx, s.timeout, s.client.Scan, &in)
			return out, err
		})
		if err != nil {
			return err
		}
		page := make([]item, len(out.Items))
		for i, it := range out.Items {
			page[i] = it
		}
		if err := visit(page); err != nil {
			return err
		}
		in.ExclusiveStartKey = out.LastEvaluatedKey
		if len(in.ExclusiveStartKey) == 0 {
			return nil
		}
	}
}
