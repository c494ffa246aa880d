import numpy as np
import tensorflow as tf

from tests.oracle import check, check_refused, floats


def block_lstm(length, x, state):
    peepholes = {name: floats(3, seed=seed) for seed, name in enumerate(["wci", "wcf", "wco"])}
    results = tf.raw_ops.BlockLSTM(
        seq_len_max=length, x=x, cs_prev=state, h_prev=state, w=floats(5, 12), b=floats(12), **peepholes
    )
    return results.cs, results.h


def test_steps_past_the_length_are_zeros():
    x, state = floats(4, 2, 2), floats(2, 3)
    others = [(np.int64(0), x, state), (np.int64(5), floats(6, 1, 2), floats(1, 3))]
    check(block_lstm, np.int64(3), x, state, also=others)


def test_a_state_of_another_batch_size_is_refused():
    check_refused(block_lstm, np.int64(4), floats(4, 2, 2), floats(1, 3))


def decoded(logits, lengths):
    return tf.raw_ops.CTCGreedyDecoder(inputs=logits, sequence_length=lengths, merge_repeated=True)


def test_a_blank_separates_repeats():
    logits = np.eye(3, dtype=np.float32)[np.transpose([[0, 0, 2, 0, 1], [2, 2, 2, 2, 2]])]
    check(decoded, logits, np.int32([5, 5]), also=[(logits, np.int32([0, 3]))])


def test_a_length_past_the_logits_is_refused():
    check_refused(decoded, floats(4, 1, 3), np.int32([5]), match="sequence_length")
