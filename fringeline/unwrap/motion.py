"""Unwrap one level in time, by a bank of Kalman filters for the ways in which it may move.

Each filter picks its own whole turns and is scored by how well it has predicted. The best one
gives the answer, so a wrong pick heals once a better filter takes the lead. Levels are counted from
the last answer, and time in frames.
"""

import math

import numpy as np

from fringeline.common.compiled import inline, inner_loop

_TURN = 2 * math.pi
# A model's columns. All but the last are sigmas: of the vibration about the level in rad, of the
# level's own steps in rad/frame, of the drift's changes in rad/frame^2, and of a drift that is not
# yet known in rad/frame. The last is how unlikely the model is beforehand, in nats.
_SHAKE, _WALK, _SWERVE, _DRIFT, _HANDICAP = range(5)
_MODELS = np.array(
    [
        (0.02, 0.005, 0, 0, 0),  # at rest
        (0.1, 0.01, 0, 0, 0),
        (0.3, 0.02, 0, 0, 0),  # vibration
        (0.6, 0.03, 0, 0, 0),
        (1.0, 0.03, 0, 0, 0),
        (0.02, 0.1, 0, 0, 1),  # a random walk
        (0.05, 0.4, 0, 0, 2),
        (0.05, 1.1, 0, 0, 5),
        (0.02, 0.005, 0.001, 1.5, 0),  # steady drift
        (0.1, 0.02, 0.002, 1.5, 0),
        (0.3, 0.03, 0.005, 1.0, 3),  # drift under vibration
        (0.6, 0.03, 0.005, 0.3, 4),
        (1.0, 0.03, 0.005, 0.2, 5),
        (0.02, 0.01, 0.03, 1.5, 0),  # changing drift
        (0.05, 0.02, 0.2, 1.5, 0),
        (0.05, 0.02, 0.6, 1.5, 3),
        (0.05, 0.02, 1.2, 1.5, 6),
        (0.02, 0.02, 0.02, 2.2, 0.7),  # stop and go
        (0.02, 0.15, 0.05, 1.8, 0),  # a sinusoid
    ]
)
_STOP_AND_GO, _SINUSOID = len(_MODELS) - 2, len(_MODELS) - 1
# A sinusoid's next step is a factor times its last step, less the one before. The factor is
# 2 cos(2 pi / period), and is learnt. These are its first guess, and the variances of that guess
# and of its change in a frame.
_FIRST_FACTOR, _FIRST_FACTOR_VAR, _FACTOR_WALK_VAR = 1.2, 0.5, 1e-3
# A filter's columns: its level and rate with their covariance, and its score in nats. Then by how
# many turns it disagrees with the last answer, for how many frames it has disagreed, and how many
# frames lay between the last two levels.
_LEVEL, _RATE, _LEVEL_VAR, _COVARIANCE, _RATE_VAR, _SCORE, _APART, _DISSENT, _STRIDE = range(9)
_STEP, _STEPS_SEEN, _FACTOR, _FACTOR_VAR = range(9, 13)  # only a sinusoid's
BANK_SHAPE = len(_MODELS), 13
# A guess's columns: the turn, the likelihood of that and of all turns, and whether it is a jump.
_PICK, _OWN, _ALL, _JUMPED = range(4)

_SHAKING_RAD = 0.25  # only vibration of this sigma explains over half a turn in one frame
_FASTEST_SHAKING = 2.6  # rad/frame of drift; under a faster one a reversal would pass for vibration
_TOO_FAST_CHANCE = 0.2  # weighs the doubt that smooth motion has passed half a turn a frame
_JUMP_CHANCE = 0.02  # that smooth motion breaks off in a frame, with a knock or a reversal
_MOST_JUMP_CHANCE = 0.3  # in stop and go, and in a gap of any length: a prediction counts more
_JUMP_RAD = 1.5  # the sigma of such a break in a gap, per square root of its frames
_VAGUE_RAD = 3.0  # a Gaussian this wide is flat round the circle, to 2%
_FAR_BEHIND_NATS = 12.0  # chance gives a lead of this about once in 100,000 frames
_LOST_SIGMAS = 2.5  # a filter that is far behind and misses by this begins again
_LONGEST_DISSENT = 40  # frames; by then new frames say nothing more about an old turn
_LONG_GAP = 4  # frames, in which a drift that vibration can hide begins to matter
_DOUBT = 0.07  # the probability of other turns that makes an answer uncertain; less in long gaps
_PAUSE_ODDS = 20.0  # by which the time must beat the count of frames, since files jitter
_PREDICTIVE = 2.0  # times the likelihood of a blind guess, for a prediction to count as met


def new_banks(count: int) -> np.ndarray:
    """Return banks for so many levels that have each been seen once."""
    banks = np.zeros((count, *BANK_SHAPE))
    banks[..., _LEVEL_VAR], banks[..., _RATE_VAR] = _MODELS[:, [_SHAKE, _DRIFT]].T ** 2
    banks[..., _SCORE] = -_MODELS[:, _HANDICAP]
    return banks


def follow(bank: np.ndarray, moved: float, frames: float, by_time: float) -> tuple[float, bool]:
    """Take in a level, and update the bank in place.

    Parameters
    ----------
    moved
        How far the level lies from the last answer, in rad, give or take whole turns.
    frames, by_time
        How long ago that was by the count of frames, and by the time. The second is the larger
        after a pause, and is believed only if it explains the level better.

    Returns
    -------
    turns
        The whole turns to add to `moved`.
    uncertain
        Whether they are in doubt.
    """
    return _follow(
        bank, float(moved), float(frames), float(by_time), np.empty((2, len(_MODELS), 4))
    )


@inner_loop
def _follow(
    bank: np.ndarray, moved: float, frames: float, by_time: float, room: np.ndarray
) -> tuple[float, bool]:
    guesses, timed_guesses, paused, counted, timed = room[0], room[1], by_time > frames, 0.0, 0.0
    for clock in range(1 + paused):
        likelihood = _guess_all(bank, moved, by_time if clock else frames, room[clock])
        counted, timed = (counted, likelihood) if clock else (likelihood, timed)
    differs = paused and _pick(bank, timed_guesses) != _pick(bank, guesses)
    if timed > max((1 if differs else _PAUSE_ODDS) * counted, _PREDICTIVE / _TURN):
        frames, guesses, paused = by_time, timed_guesses, False
    best = _best(bank, guesses)
    turns = guesses[best, _PICK]
    other, total = _against(bank, guesses, turns, frames)
    if paused:
        timed_other, timed_total = _against(bank, timed_guesses, turns, by_time)
        other, total = other + timed_other, total + timed_total
    if 1 < by_time <= _LONG_GAP and not bank[best, _STRIDE]:  # nothing has shown so fast a drift
        other *= _TOO_FAST_CHANCE
    uncertain = (
        other > _DOUBT * min(_LONG_GAP / by_time, 1) * total
        or (paused and _PAUSE_ODDS * counted < 1 / _TURN)
        or bank[best, _APART] != 0
        or (frames > 1 and abs(bank[best, _RATE]) * frames > math.pi)
    )
    lead = _standing(bank, guesses, best)
    for m in range(len(_MODELS)):
        bank[m, _SCORE] = _standing(bank, guesses, m) - lead
        seen = moved + _TURN * guesses[m, _PICK]
        if m == _SINUSOID:
            _swing(bank[m], _MODELS[m], seen, frames, guesses[m, _JUMPED] > 0)
        else:
            _filter(bank[m], _MODELS[m], seen, frames, guesses[m, _JUMPED] > 0)
        _align(bank[m], _MODELS[m], seen, guesses[m, _PICK] - turns)
        bank[m, _STRIDE] = frames
    return turns, uncertain


@inline
def _against(
    bank: np.ndarray, guesses: np.ndarray, turns: float, frames: float
) -> tuple[float, float]:
    """Return the likelihood of the other turns, and that of all.

    The handicaps keep a short history from inventing a drift. They fade in a long gap, where a
    drift that cannot be ruled out is reason enough for doubt.
    """
    other, total = 0.0, 0.0
    for m in range(len(_MODELS)):
        weight = math.exp(bank[m, _SCORE] + _MODELS[m, _HANDICAP] * max(1 - _LONG_GAP / frames, 0))
        total += weight * guesses[m, _ALL]
        other += weight * (guesses[m, _ALL] - guesses[m, _OWN] * (guesses[m, _PICK] == turns))
    return other, total


@inline
def _pick(bank: np.ndarray, guesses: np.ndarray) -> float:
    return float(guesses[_best(bank, guesses), _PICK])


@inline
def _best(bank: np.ndarray, guesses: np.ndarray) -> int:
    best = 0
    for m in range(len(_MODELS)):
        if _standing(bank, guesses, m) > _standing(bank, guesses, best):
            best = m
    return best


@inline
def _standing(bank: np.ndarray, guesses: np.ndarray, m: int) -> float:
    return float(bank[m, _SCORE] + math.log(guesses[m, _OWN] + 1e-300))


@inline
def _guess_all(bank: np.ndarray, moved: float, frames: float, guesses: np.ndarray) -> float:
    """Have each filter pick a turn, and return the likelihood of `moved` under the whole bank."""
    evidence, total = 0.0, 0.0
    for m in range(len(_MODELS)):
        chance = _MOST_JUMP_CHANCE if m == _STOP_AND_GO else _JUMP_CHANCE * frames
        _guess(bank[m], _MODELS[m], moved, frames, min(chance, _MOST_JUMP_CHANCE), guesses[m])
        weight = math.exp(bank[m, _SCORE])
        evidence += weight * guesses[m, _ALL]
        total += weight
    return evidence / total


@inline
def _guess(
    own: np.ndarray,
    model: np.ndarray,
    moved: float,
    frames: float,
    chance: float,
    guess: np.ndarray,
) -> None:
    """Fill in a filter's guess. `chance` is that of a break in smooth motion."""
    level, level_var, _, _ = _predict(own, model, frames)
    turns, likely, anywhere = _nearest(moved, level, level_var + model[_SHAKE] ** 2)
    guess[_PICK], guess[_OWN], guess[_ALL], guess[_JUMPED] = turns, likely, anywhere, 0
    if model[_SHAKE] >= _SHAKING_RAD:
        return
    last = _TURN * own[_APART]
    extrapolated = frames > 1 and abs(level - last) > math.pi
    near, jump, any_jump = _nearest(moved, level if extrapolated else last, _JUMP_RAD**2 * frames)
    if frames == 1 or (frames == own[_STRIDE] and not extrapolated):  # an even stride is no gap
        jump = any_jump = 1 / _TURN
        likely *= near == turns  # smooth motion stays under half a turn a frame
        anywhere = likely + _TOO_FAST_CHANCE * (anywhere - likely)
    likely, jump = (1 - chance) * likely, chance * jump
    guess[_ALL] = (1 - chance) * anywhere + chance * any_jump
    guess[_OWN] = likely + jump if near == turns else max(likely, jump)
    if jump > likely:
        guess[_PICK], guess[_JUMPED] = near, 1


@inline
def _nearest(moved: float, mean: float, variance: float) -> tuple[float, float, float]:
    """Return the turn nearest to a Gaussian's mean, the density there, and that at all turns."""
    turns = np.rint((mean - moved) / _TURN)
    miss, scale = moved + _TURN * turns - mean, 1 / math.sqrt(_TURN * variance)
    density = scale * math.exp(-(miss**2) / (2 * variance))
    if variance > _VAGUE_RAD**2:
        return turns, density, 1 / _TURN
    others = 0.0
    for side in (-_TURN, _TURN):
        others += scale * math.exp(-((miss + side) ** 2) / (2 * variance))
    return turns, density, density + others


@inline
def _predict(
    own: np.ndarray, model: np.ndarray, frames: float
) -> tuple[float, float, float, float]:
    """Return the level after some frames, its variance, the covariance and the rate's variance."""
    swerve = model[_SWERVE] ** 2 * frames  # the rate changes as each frame begins
    level_var = (
        own[_LEVEL_VAR]
        + frames * (2 * own[_COVARIANCE] + frames * own[_RATE_VAR] + model[_WALK] ** 2)
        + swerve * (frames + 1) * (2 * frames + 1) / 6
    )
    covariance = own[_COVARIANCE] + frames * own[_RATE_VAR] + swerve * (frames + 1) / 2
    return own[_LEVEL] + frames * own[_RATE], level_var, covariance, own[_RATE_VAR] + swerve


@inline
def _filter(own: np.ndarray, model: np.ndarray, seen: float, frames: float, jumped: bool) -> None:
    """Kalman's update, or a new beginning where the motion has broken off."""
    level, level_var, covariance, rate_var = _predict(own, model, frames)
    miss, variance = seen - level, level_var + model[_SHAKE] ** 2
    if jumped or (own[_SCORE] < _floor(model) and miss**2 > _LOST_SIGMAS**2 * variance):
        _begin(own, model, seen)
        if jumped and model[_DRIFT]:  # midway between a knock, and the start of a new drift
            own[_RATE] = (seen - _TURN * own[_APART]) / frames / 2
        return
    fastest = _FASTEST_SHAKING if model[_SHAKE] >= _SHAKING_RAD else math.pi
    own[_LEVEL] = level + miss * level_var / variance
    own[_RATE] = min(max(own[_RATE] + miss * covariance / variance, -fastest), fastest)
    own[_LEVEL_VAR] = level_var * model[_SHAKE] ** 2 / variance
    own[_COVARIANCE] = covariance * model[_SHAKE] ** 2 / variance
    own[_RATE_VAR] = max(rate_var - covariance**2 / variance, 0.0)


@inline
def _swing(own: np.ndarray, model: np.ndarray, seen: float, frames: float, jumped: bool) -> None:
    """Learn a sinusoid's factor from this step, and set the rate to the step that should follow."""
    step, before = (seen - own[_LEVEL]) / frames, own[_STEP]
    if jumped or frames != own[_STRIDE]:
        own[_STEPS_SEEN], own[_FACTOR], own[_FACTOR_VAR] = 1, _FIRST_FACTOR, _FIRST_FACTOR_VAR
        own[_RATE], own[_RATE_VAR] = step * _FIRST_FACTOR / 2, (model[_DRIFT] * 0.7) ** 2
    else:
        if own[_STEPS_SEEN] > 1:
            gain = own[_FACTOR_VAR] * before / (own[_RATE_VAR] + model[_WALK] ** 2)
            own[_FACTOR] += gain * (step - own[_RATE])
            own[_FACTOR_VAR] += _FACTOR_WALK_VAR - gain * before * own[_FACTOR_VAR]
        own[_STEPS_SEEN] = 2
        own[_RATE] = min(max(own[_FACTOR] * step - before, -math.pi), math.pi)
        own[_RATE_VAR] = own[_FACTOR_VAR] * step**2
    own[_LEVEL], own[_STEP] = seen, step


@inline
def _align(own: np.ndarray, model: np.ndarray, seen: float, apart: float) -> None:
    """Count a filter's level from the answer. One that has lost takes the answer's turn."""
    own[_DISSENT] = own[_DISSENT] + 1 if apart else 0
    if own[_SCORE] < _floor(model) or own[_DISSENT] > _LONGEST_DISSENT:
        own[_SCORE], own[_DISSENT], apart = max(own[_SCORE], _floor(model)), 0, 0.0
    own[_LEVEL] += _TURN * apart - seen
    own[_APART] = apart


@inline
def _floor(model: np.ndarray) -> float:
    """Return the least score. It forgets older failures, so that a model can lead again soon."""
    return float(-_FAR_BEHIND_NATS - model[_HANDICAP])


@inline
def _begin(own: np.ndarray, model: np.ndarray, level: float) -> None:
    own[_LEVEL], own[_RATE] = level, 0
    own[_LEVEL_VAR], own[_COVARIANCE], own[_RATE_VAR] = model[_SHAKE] ** 2, 0, model[_DRIFT] ** 2
