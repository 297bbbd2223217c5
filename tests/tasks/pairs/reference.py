"""The original's four models in PyTorch, written from their description, with its checkpoint keys."""

from collections import OrderedDict

import torch
from torch import nn


def conv(inputs, outputs, size, stride=1, groups=1):
    return nn.Conv2d(inputs, outputs, size, stride, (size - 1) // 2, groups=groups, bias=False)


def named(**layers):
    return nn.Sequential(OrderedDict(layers))


class Residual(nn.Module):
    """Adds what its `downsample` gives, if it has one, to what its other layers give in turn."""

    def __init__(self, **layers):
        super().__init__()
        for name, layer in layers.items():
            self.add_module(name, layer)

    def forward(self, x):
        layers = dict(self.named_children())
        return torch.relu(layers.pop("downsample", nn.Identity())(x) + nn.Sequential(*layers.values())(x))


def resnet(channels, depth, habitat):
    base, norm = (32, lambda n: nn.GroupNorm(16, n)) if habitat else (64, nn.BatchNorm2d)
    stem = [conv(channels, base, 7, 2), norm(base), nn.ReLU()]
    layers = (
        {"conv1": nn.Sequential(*stem)} if habitat else dict(zip(["conv1", "bn1", "relu"], stem, strict=True))
    )
    layers["maxpool"], inputs = nn.MaxPool2d(3, 2, 1), base
    for stage, count in enumerate([2, 2, 2, 2] if depth == 18 else [3, 4, 6, 3]):
        blocks, w = [], base * 2**stage
        for index in range(count):
            stride = 2 if stage and not index else 1
            shapes = (
                [(inputs, w, 3, stride), (w, w, 3)]
                if depth == 18
                else [(inputs, w, 1), (w, w, 3, stride), (w, 4 * w, 1)]
            )
            parts = {}
            for n, shape in enumerate(shapes, 1):
                parts |= {f"conv{n}": conv(*shape), f"bn{n}": norm(shape[1]), f"relu{n}": nn.ReLU()}
            parts.popitem()
            parts = {"convs": nn.Sequential(*parts.values())} if habitat else parts
            if stride > 1 or inputs != shapes[-1][1]:
                parts["downsample"] = nn.Sequential(
                    conv(inputs, shapes[-1][1], 1, stride), norm(shapes[-1][1])
                )
            blocks.append(Residual(**parts))
            inputs = shapes[-1][1]
        layers[f"layer{stage + 1}"] = nn.Sequential(*blocks)
    return named(**layers)


class SqueezeExcite(nn.Module):
    def __init__(self, width, hidden):
        super().__init__()
        self.fc1, self.fc2 = nn.Conv2d(width, hidden, 1), nn.Conv2d(hidden, width, 1)

    def forward(self, x):
        return x * self.fc2(self.fc1(x.mean((2, 3), keepdim=True)).relu()).sigmoid()


def regnet(channels):
    def unit(*shape, act=nn.ReLU, **options):
        return named(conv=conv(*shape, **options), bn=nn.BatchNorm2d(shape[1]), act=act())

    layers, inputs = {"stem": unit(channels, 32, 3, 2)}, 32
    for stage, (w, count) in enumerate([(48, 2), (120, 6), (336, 17), (888, 2)], 1):
        blocks = {}
        for index in range(1, count + 1):
            blocks[f"b{index}"] = Residual(
                conv1=unit(inputs, w, 1),
                conv2=unit(w, w, 3, 2 if index == 1 else 1, groups=w // 24),
                se=SqueezeExcite(w, inputs // 4),
                conv3=unit(w, w, 1, act=nn.Identity),
                **({"downsample": unit(inputs, w, 1, 2, act=nn.Identity)} if index == 1 else {}),
            )
            inputs = w
        layers[f"s{stage}"] = named(**blocks)
    return named(**layers)


class VONet(nn.Module):
    def __init__(self, version, depth, shape, collision_size=0):
        super().__init__()
        self.encoder = regnet(shape[0]) if version == 4 else resnet(shape[0], depth, habitat=version > 1)
        _, channels, rows, columns = self.encoder.eval()(torch.zeros(1, *shape)).shape
        self.compression = nn.Identity()
        if version > 1:
            self.compression = nn.Sequential(
                conv(channels, channels := 35, 3), nn.GroupNorm(1, 35), nn.ReLU()
            )
        self.action_embedding = nn.Embedding(3, 16)
        self.collision_embedding = nn.Embedding(2, collision_size) if collision_size else None
        self.embedded = [True, version > 2, version > 2]
        sizes = [channels * rows * columns, 512, 512, 4]
        linear = [
            nn.Linear(sizes[i] + (16 + collision_size) * self.embedded[i], sizes[i + 1]) for i in range(3)
        ]
        self.fc = nn.ModuleList(nn.Sequential(nn.Dropout(0.2), layer) for layer in linear)
        for layer in self.modules():  # At their initial values, a swapped pair of these would go unseen.
            if isinstance(layer, nn.BatchNorm2d | nn.GroupNorm):
                for tensor in (layer.weight, *layer.buffers()):
                    tensor.data = tensor.data + (torch.rand(tensor.shape) - 0.3).to(tensor.dtype)
                nn.init.normal_(layer.bias, std=0.2)

    def forward(self, frames, action, collision):
        embeddings = [self.collision_embedding(collision)] if self.collision_embedding else []
        embeddings.append(self.action_embedding(action))
        x = self.compression(self.encoder(frames)).flatten(1)
        for index, layer in enumerate(self.fc):
            x = x.relu() if index else x
            x = layer(torch.cat([*embeddings, x], 1) if self.embedded[index] else x)
        return x
