from operator_cases import Call, cases


@cases("identity", "BlockGrad", "zeros_like", "ones_like")
def copies(draw):
    return Call([draw.normal(draw.shape(), draw.choice("float32", "float64", "float16"))])
