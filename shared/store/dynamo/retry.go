package dynamo

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"
	"github.com/aws/smithy-go"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"github.com/waypost/waypost/shared/store"
)

const (
	// retryWindow is how long contention is retried before the answer is ErrBusy.
	retryWindow = 2 * time.Second
	// The pause before a retry is random, below a bound that doubles between these.
	// A shorter one would mostly meet the winner's transaction again.
	firstPause, longestPause = 40 * time.Millisecond, 200 * time.Millisecond
	// maxFaults is how often one request may go unanswered.
	maxFaults = 4
)

// errContended means that nothing was done, and that trying again from a fresh
// reading may work.
var errContended = errors.New("another request is in the way")

// errHalfVisible is the errContended of a reading that shows only part of a transaction.
var errHalfVisible = fmt.Errorf("%w: part of a transaction does not show yet", errContended)

// retryContended repeats step while it returns errContended. After window it gives up
// with ErrBusy.
func retryContended(ctx context.Context, window time.Duration, step func() error) error {
	deadline := time.Now().Add(window)
	for bound := firstPause; ; bound = min(2*bound, longestPause) {
		err := step()
		if !errors.Is(err, errContended) {
			return err
		}
		pause := rand.N(bound)
		if time.Until(deadline) < pause {
			return fmt.Errorf("%w: %s", store.ErrBusy, err.Error())
		}
		if err := sleep(ctx, pause); err != nil {
			return err
		}
	}
}

// retryForResult is retryContended for a step with a result.
func retryForResult[T any](ctx context.Context, step func() (T, error)) (result T, err error) {
	err = retryContended(ctx, retryWindow, func() error {
		result, err = step()
		return err
	})
	return result, err
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// api is a method of the SDK's client.
type api[In, Out any] = func(context.Context, In, ...func(*dynamodb.Options)) (Out, error)

// call makes one request, and sends it again unchanged while its fate is
// unknown. A throttle comes back as errContended. lost reports that some attempt
// went unanswered, so a write may have applied whatever err says.
func call[In, Out any](ctx context.Context, timeout time.Duration, operation api[In, Out], in In) (out Out, lost bool, err error) {
	var deadline time.Time // counted from the first failure, which may be a time-out
	for faults, bound := 0, firstPause; ; bound = min(2*bound, longestPause) {
		attempt, cancel := context.WithTimeout(ctx, timeout)
		out, err = operation(attempt, in, withoutRetries)
		cancel()
		_, inProgress := errors.AsType[*types.TransactionInProgressException](err)
		switch {
		case err == nil:
			return out, lost, nil
		case inProgress || (lost && throttled(err)):
			// Only the same request can learn what became of the lost one.
			lost = true
		case throttled(err):
			return out, false, fmt.Errorf("%w: %w", errContended, err)
		case refused(err):
			return out, lost, err
		default:
			lost = true
			faults++
		}
		if deadline.IsZero() {
			deadline = time.Now().Add(retryWindow)
		}
		if faults == maxFaults || time.Now().After(deadline) {
			return out, lost, err
		}
		if err := sleep(ctx, rand.N(bound)); err != nil {
			return out, lost, err
		}
	}
}

func withoutRetries(o *dynamodb.Options) { o.Retryer = aws.NopRetryer{} }

func throttled(err error) bool {
	answer, ok := errors.AsType[smithy.APIError](err)
	if ok {
		_, ok = retry.DefaultThrottleErrorCodes[answer.ErrorCode()]
	}
	return ok
}

// refused reports whether DynamoDB answered that it did not do the request.
func refused(err error) bool {
	response, ok := errors.AsType[*smithyhttp.ResponseError](err)
	return ok && response.HTTPStatusCode() == http.StatusBadRequest
}

// cancellation reads every reason of a cancelled transaction, since one can have
// several. It returns the indexes whose condition failed, with errContended if a
// retry could succeed. Any other error is returned as it is.
func cancellation(err error) (failed []int, _ error) {
	if _, ok := errors.AsType[*types.ConditionalCheckFailedException](err); ok {
		return []int{0}, errContended
	}
	if _, ok := errors.AsType[*types.TransactionConflictException](err); ok {
		return nil, errContended
	}
	cancelled, ok := errors.AsType[*types.TransactionCanceledException](err)
	if !ok {
		return nil, err
	}
	for i, reason := range cancelled.CancellationReasons {
		switch aws.ToString(reason.Code) {
		case "ConditionalCheckFailed":
			failed = append(failed, i)
		case "", "None", "TransactionConflict", "ThrottlingError", "ProvisionedThroughputExceeded", "RequestLimitExceeded":
		default:
			return nil, err
		}
	}
	return failed, fmt.Errorf("%w: %w", errContended, err)
}

// outcomeUnknown is for a change that may have been applied. Errors such as ErrBusy
// promise that it was not, so it replaces them with a plain fault.
func outcomeUnknown(err error) error {
	_, failed := store.Failed(err)
	if failed || errors.Is(err, store.ErrBusy) || errors.Is(err, store.ErrMoved) || errors.Is(err, store.ErrTooLarge) {
		return errors.New("the change may have been applied: " + err.Error())
	}
	return err
}
