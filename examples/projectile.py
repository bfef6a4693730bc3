"""Find a ball's launch speed and drag from where it lands, by fitting through its simulation."""

import math

import numpy as np

import chad

GRAVITY, STEP = 9.81, 0.005


def distance(ball, angle):
    x = y = 0.0
    vx, vy = ball["speed"] * math.cos(angle), ball["speed"] * math.sin(angle)
    while y + STEP * vy > 0:  # the number of steps depends on the parameters
        x, y = x + STEP * vx, y + STEP * vy
        slowing = STEP * math.exp(ball["log_drag"]) * math.hypot(vx, vy)
        vx, vy = vx - slowing * vx, vy - slowing * vy - STEP * GRAVITY
    return x - vx * y / vy  # the last part of a step, which makes the result continuous


def loss(ball, angles, measured):
    return sum((distance(ball, a) - d) ** 2 for a, d in zip(angles, measured, strict=True))


# The same function makes the measurements, as plain Python.
angles = np.radians([15, 30, 45, 60, 75])
measured = np.array([distance({"speed": 30.0, "log_drag": math.log(0.02)}, a) for a in angles])

start = {"speed": 20.0, "log_drag": math.log(0.05)}
ball = chad.fit(loss, start, angles, measured, optimizer="lbfgs").params
print(f"speed {ball['speed']:.2f} m/s, drag {math.exp(ball['log_drag']):.4f} per metre")
