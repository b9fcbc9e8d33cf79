from operator_cases import Call, cases

GATES = {"rnn_relu": 1, "rnn_tanh": 1, "lstm": 4, "gru": 3}


def sweeps(params):
    return params["num_layers"] * (2 if params.get("bidirectional") else 1)


def parameter_shapes(params, features):
    """By PyTorch's names, in MXNet's order."""
    units = params["state_size"]
    width = params.get("projection_size", units)
    gates = GATES[params["mode"]] * units
    suffixes = ["", "_reverse"] if params.get("bidirectional") else [""]
    weights, biases = {}, {}
    for layer in range(params["num_layers"]):
        for name in (f"l{layer}{suffix}" for suffix in suffixes):
            weights[f"weight_ih_{name}"] = (gates, len(suffixes) * width if layer else features)
            weights[f"weight_hh_{name}"] = (gates, width)
            if "projection_size" in params:
                weights[f"weight_hr_{name}"] = (width, units)
            biases[f"bias_ih_{name}"] = biases[f"bias_hh_{name}"] = (gates, 1)
    return weights | biases


def network(draw, dtype, **fixed):
    """The inputs and the parameters of a call."""
    params = {
        "mode": list(GATES)[draw.seed % 4],
        "state_size": draw.integer(3, 20),
        "num_layers": draw.integer(1, 3),
        **draw.some(bidirectional=[True, True, False], state_outputs=[True, True, False]),
        **fixed,
    }
    data = draw.normal(draw.shape(3, 3), dtype)
    count = sum(
        rows * columns for rows, columns in parameter_shapes(params, data.shape[2]).values()
    )
    units = params["state_size"]
    widths = [params.get("projection_size", units)] + [units] * (params["mode"] == "lstm")
    states = [draw.normal((sweeps(params), data.shape[1], width), dtype) for width in widths]
    return [data, draw.uniform(count, -0.4, 0.4, dtype), *states], params


def torch_network(params):
    def peer(torch, data, flat, *rest):
        mode = params["mode"]
        options = {"num_layers": params["num_layers"], "dtype": data.dtype}
        options["bidirectional"] = params.get("bidirectional", False)
        if "projection_size" in params:
            options["proj_size"] = params["projection_size"]
        if mode.startswith("rnn_"):
            options["nonlinearity"] = mode.removeprefix("rnn_")
        if params.get("p") == 1:
            options["dropout"] = 1
        kind = {"lstm": torch.nn.LSTM, "gru": torch.nn.GRU}.get(mode, torch.nn.RNN)
        module = kind(data.shape[2], params["state_size"], **options)
        shapes = parameter_shapes(params, data.shape[2])
        parts = flat.split([rows * columns for rows, columns in shapes.values()])
        named = {name: part.view_as(getattr(module, name)) for name, part in zip(shapes, parts)}
        steps, packing = len(data), torch.nn.utils.rnn
        if params.get("use_sequence_length"):
            data = packing.pack_padded_sequence(data, rest[-1].long(), enforce_sorted=False)
        states = tuple(rest[:2]) if mode == "lstm" else rest[0]
        output, states = torch.func.functional_call(module, named, (data, states))
        if params.get("use_sequence_length"):
            output = packing.pad_packed_sequence(output, total_length=steps)[0]
        states = states if mode == "lstm" else [states]
        return [output, *states] if params.get("state_outputs") else output

    return peer


@cases("RNN")
def inference(draw):
    """Outside training there is no dropout."""
    inputs, params = network(draw, draw.choice("float32", "float64"), **draw.some(p=[0.5]))
    return Call(inputs, params, wrt=[], training=False)


@cases("RNN")
def training(draw):
    """In float64 some of MXNet's gradients disagree with its own forward pass."""
    return Call(*network(draw, "float32"))


@cases("RNN")
def beyond_mxnet(draw):
    """Lengths, projection, and the one rate of dropout that leaves nothing to chance."""
    fixed = draw.some(use_sequence_length=[True], p=[0, 0, 1])
    if draw.seed % 3 == 0:
        fixed |= {"mode": "lstm", "projection_size": draw.integer(1, 2)}
    inputs, params = network(draw, draw.choice("float32", "float64"), **fixed)
    if params.get("use_sequence_length"):
        steps, batch, _ = inputs[0].shape
        inputs.append(draw.integers(batch, 1, steps, draw.choice("int32", "int64")))
    return Call(inputs, params, torch=torch_network(params))


@cases("RNN")
def clipped(draw):
    low, high = draw.real(-0.5, 0), draw.real(0.1, 0.5)
    fixed = {"mode": "lstm", "num_layers": 1, "bidirectional": False, "state_outputs": True}
    fixed |= {"lstm_state_clip_min": low, "lstm_state_clip_max": high}
    inputs, params = network(draw, draw.choice("float32", "float64"), **fixed)

    def peer(torch, data, flat, h, c):
        shapes = parameter_shapes(params, data.shape[2]).values()
        parts = flat.split([rows * columns for rows, columns in shapes])
        w, u, b, d = (part.view(shape).T for part, shape in zip(parts, shapes))
        outputs = []
        for x in data:
            i, f, g, o = (x @ w + h @ u + b + d).chunk(4, -1)
            c = (f.sigmoid() * c + i.sigmoid() * g.tanh()).clamp(low, high)
            h = o.sigmoid() * c.tanh()
            outputs.append(h)
        return torch.cat(outputs), h, c

    return Call(inputs, params, torch=peer)
