"""Random convolutions and poolings, with the strides, borders and layouts that users write."""

import math

from random_sources import Numbers, nest


class Writer(Numbers):
    def __init__(self, rng):
        super().__init__(rng)
        self.space = self.pick("x", "yx", "yx", "yx", "yx", "zyx")
        self.kind = self.pick(
            *["dense"] * 4, "depthwise", "grouped", "pool", "transposed", "weights"
        )
        self.stride, self.dilation = self.pick(1, 1, 2, 2, 3), self.pick(1, 1, 1, 2)
        self.taps = self.pick(1, 2, 3, 3, 3, 5)
        self.border = self.pick(
            "valid", "test", "test", "skip", "nested", "choice", "clamp", "bounds"
        )
        reach = self.dilation * (self.taps - 1)
        self.pad = 0 if self.border == "valid" else self.pick(reach // 2, reach // 2, reach, 1)
        self.is_channels_last = rng.random() < 0.5
        self.filter_order = self.pick("oTc", "ocT", "Tco")
        header = "def program(image, filters, bias, out, stride, pad, dilation):"
        self.source = "\n".join(nest([header], self.lengths() + self.loops())) + "\n"

    def image_axes(self, batch, space, channel):
        return [batch, *space, channel] if self.is_channels_last else [batch, channel, *space]

    def filter_axes(self, output, taps, channel):
        parts = {"o": [output], "T": taps, "c": [channel]}
        return [axis for part in self.filter_order for axis in parts[part]]

    def each(self, pattern):
        return [pattern.replace("#", axis) for axis in self.space]

    def lengths(self):
        return [
            f"{', '.join(self.image_axes('batch', self.each('in_#'), 'channels'))} = image.shape",
            f"{', '.join(self.filter_axes('_', self.each('taps_#'), 'group'))} = filters.shape",
            f"{', '.join(self.image_axes('_', self.each('out_#'), 'outputs'))} = out.shape",
            *self.each(f"taps_# = {self.taps}") * (self.rng.random() < 0.3),
        ]

    def loops(self):
        is_literal = self.rng.random() < 0.5
        stride, pad, dilation = (
            getattr(self, name) if is_literal else name for name in ("stride", "pad", "dilation")
        )
        step = "k#" if self.dilation == 1 else f"k# * {dilation}"
        places = self.each(f"i# = # * {stride} + {step} - {pad}")
        channel = {"depthwise": "o", "pool": "o", "grouped": "o // (outputs // 2) * group + c"}
        source = self.each("min(max(i#, 0), in_# - 1)" if self.border == "clamp" else "i#")
        pixel = f"image[{', '.join(self.image_axes('b', source, channel.get(self.kind, 'c')))}]"
        has_channels = self.kind not in ("depthwise", "pool")
        taps = self.filter_axes("o", self.each("k#"), "c" if has_channels else "0")
        tap = f"filters[{', '.join(taps)}]"
        cell = f"out[{', '.join(self.image_axes('b', self.space, 'o'))}]"
        outer = ["for b in range(batch):", *self.each("for # in range(out_#):")]
        outer.insert(self.pick(1, len(outer)), "for o in range(outputs):")
        windows = self.each("for k# in range(taps_#):")
        if self.border == "bounds" and self.dilation == 1:
            first = f"{pad} - # * {stride}"
            windows = self.each(f"for k# in range(max(0, {first}), min(taps_#, in_# + {first})):")
        channels = ["for c in range(group):"] * has_channels
        uses_scalar = self.kind not in ("transposed", "weights") and self.rng.random() < 0.6
        target = "acc" if uses_scalar else cell

        def update(value):
            return {
                "transposed": f"{pixel} += {self.widened(tap)} * {cell}",
                "weights": f"{tap} += {value} * {cell}",
                "pool": f"{target} = max({target}, {value})",
            }.get(self.kind, f"{target} += {value} * {self.widened(tap)}")

        inner = self.window(windows, channels, places, update, self.widened(pixel))
        if uses_scalar:
            ending = self.pick("acc", "acc + bias[o]", "max(acc, 0)", "min(max(acc, 0), 6)")
            start = f"acc = {self.pick(self.zero, 'bias[o]')}"
            return nest(outer, [start, *inner, f"{cell} = {ending}"])
        return nest(outer, self.pick([], [f"{cell} = bias[o]"]) + inner)

    def window(self, windows, channels, places, update, pixel):
        tests = self.each("0 <= i# < in_#")
        inside = " and ".join(tests)
        before, after = self.pick((channels, []), ([], channels))
        body = nest(after, [update(pixel)])
        if self.border == "nested":
            for header, place, test in reversed([*zip(windows, places, tests, strict=True)]):
                body = nest([header], [place, *nest([f"if {test}:"], body)])
            return nest(before, body)
        if self.border == "skip":
            body = [f"if {' or '.join(self.each('i# < 0 or i# >= in_#'))}:", "    continue", *body]
        elif self.border == "choice" and self.kind != "transposed":
            body = nest(after, [update(f"({pixel} if {inside} else {self.pick(0, 0, 1)})")])
        elif self.border not in ("valid", "clamp") and "max(0" not in windows[0]:
            body = nest([f"if {inside}:"], body)
        return nest(before + windows, places + body)

    def values_for(self, generator, most_points):
        rank, reach = len(self.space), self.dilation * (self.taps - 1)
        for attempt in range(10**6):
            batch, sides = (
                self.pick(1, 1, 2, 5),
                self.rng.choices((1, 2, 4, 7, 14, 33, 56, 150), k=rank),
            )
            group, outputs = self.rng.choices((1, 2, 3, 4, 8, 16, 19, 32, 64, 130), k=2)
            channels = group
            if self.kind in ("depthwise", "pool"):
                group, channels = 1, outputs
            elif self.kind == "grouped":
                channels, outputs = 2 * group, 2 * outputs
            points = batch * math.prod(sides) * outputs * group * self.taps**rank
            lengths = [
                max((side - 1) * self.stride + reach + 1 - 2 * self.pad, 1) for side in sides
            ]
            elements = batch * math.prod(lengths) * max(channels, outputs)
            if points <= most_points and elements <= 10**6:
                if points * 30 >= most_points or attempt > 200:
                    break
        shapes = {
            "image": self.image_axes(batch, lengths, channels),
            "filters": self.filter_axes(outputs, [self.taps] * rank, group),
            "bias": [outputs],
            "out": self.image_axes(batch, sides, outputs),
        }
        narrow = {"transposed": ["filters"], "weights": ["image"]}.get(
            self.kind, ["image", "filters"]
        )
        arrays = {
            name: self.values(generator, shape, self.narrow if name in narrow else self.wide)
            for name, shape in shapes.items()
        }
        return arrays | {"stride": self.stride, "pad": self.pad, "dilation": self.dilation}
