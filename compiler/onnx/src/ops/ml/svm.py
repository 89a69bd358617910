"""The loops of a support vector classifier. Pairs of classes go in the order (0, 1), (0, 2), ..., (1, 2), ..."""

from typing import Any

import numpy as np
from lanevm import prange

# libsvm's limits on the coupling: its rounds, and its error times the number of classes.
ROUNDS = 100
TOLERANCE = 0.005


def _pair(i: int, j: int, classes: int) -> int:
    return i * (2 * classes - i - 3) // 2 + j - 1


def score_pairs(kernels: Any, coefficients: Any, starts: Any, offsets: Any, scores: Any) -> None:
    """The vectors of a class begin at its entry of `starts`, and have a row of `coefficients` for each other class."""
    classes, vectors = len(starts) - 1, kernels.shape[1]
    for row in prange(len(kernels)):
        sums = np.empty((classes, classes - 1))
        for own in range(classes):
            for other in range(classes - 1):
                total = 0.0
                for at in prange(max(int(starts[own]), 0), min(int(starts[own + 1]), vectors)):
                    total += np.float64(coefficients[other, at] * kernels[row, at])
                sums[own, other] = total
        line = scores[row]
        for i in range(classes):
            for j in range(i + 1, classes):
                line[_pair(i, j, classes)] = sums[i, j - 1] + sums[j, i] + offsets[_pair(i, j, classes)]


def count_votes(scores: Any, votes: Any) -> None:
    classes = votes.shape[1]
    for row in prange(len(scores)):
        for i in range(classes):
            for j in range(i + 1, classes):
                wins = scores[row, _pair(i, j, classes)] > 0
                votes[row, i] += wins
                votes[row, j] += not wins


def couple(wins: Any, probabilities: Any) -> None:
    """The probability of each class, from that of the first of each pair: the second method of Wu, Lin and Weng."""
    classes = probabilities.shape[1]
    for row in prange(len(wins)):
        q, p = np.zeros((classes, classes), np.float32), np.full(classes, 1 / classes, np.float32)
        qp = np.empty(classes, np.float32)
        for i in range(classes):
            for j in range(i + 1, classes):
                win = wins[row, _pair(i, j, classes)]
                q[i, i] += (1 - win) * (1 - win)
                q[j, j] += win * win
                q[i, j] = q[j, i] = (win - 1) * win
        for _ in range(ROUNDS):
            pqp, error = np.float32(0), np.float32(0)
            for i in range(classes):
                total = np.float32(0)
                for j in range(classes):
                    total += q[i, j] * p[j]
                qp[i], pqp = total, pqp + p[i] * total
            for i in range(classes):
                error = np.fmax(error, abs(qp[i] - pqp))
            if error < TOLERANCE / classes:
                break
            for i in range(classes):
                step = (pqp - qp[i]) / q[i, i]
                p[i] += step
                pqp = (pqp + step * (step * q[i, i] + 2 * qp[i])) / (1 + step) / (1 + step)
                for j in range(classes):
                    qp[j], p[j] = (qp[j] + step * q[i, j]) / (1 + step), p[j] / (1 + step)
        for i in range(classes):
            probabilities[row, i] = p[i]
