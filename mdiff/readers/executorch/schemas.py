"""The layout of a .pte program and of a .ptd file, as of ExecuTorch 1.7."""

from mdiff.readers.kit.flatbuffer import Schema

# By PyTorch's code for each.
DTYPES = {
    **dict(enumerate(("uint8", "int8", "int16", "int32", "int64", "float16", "float32", "float64"))),
    **{9: "complex64", 10: "complex128", 11: "bool", 12: "int8", 13: "uint8", 14: "int32", 15: "bfloat16"},
    **{22: "uint16", 23: "float8_e5m2", 24: "float8_e4m3fn", 25: "float8_e5m2fnuz", 26: "float8_e4m3fnuz"},
    **{27: "uint16", 28: "uint32", 29: "uint64"},
}

PROGRAM: Schema = {
    "Program": """version:I methods:[Method] constant_buffers:[Buffer] delegate_data:[Buffer] segments:[Segment]
        constant_segment:Offsets mutable_segments:[Offsets] named_data:[NamedData]""",
    "Buffer": "data:bytes",
    "Segment": "offset:Q size:Q",
    "Offsets": "segment:I offsets:[Q]",
    "NamedData": "key:str segment:I",
    "Method": """name:str containers:Containers values:[Value] inputs:[i] outputs:[i] chains:[Chain]
        operators:[Operator] delegates:[Delegate] arena_sizes:[q] arena_devices:[Device]""",
    "Containers": "inputs:str outputs:str",
    "Device": "arena:i type:b index:b",
    "Operator": "name:str overload:str",
    "Delegate": "id:str data:Reference specs:[CompileSpec]",
    "Reference": "in_segment:b index:I",
    "CompileSpec": "key:str value:bytes",
    # Values
    "Value": "value:AnyValue",
    "AnyValue": (
        *("Null", "Int", "Bool", "Double", "Tensor", "String", "IntList", "DoubleList", "BoolList"),
        *("TensorList", "OptionalTensorList:TensorList"),
    ),
    "Null": "",
    "Int": "value:q",
    "Bool": "value:?",
    "Double": "value:d",
    "String": "value:str",
    "IntList": "items:[q]",
    "DoubleList": "value:[d]",
    "BoolList": "value:[?]",
    "TensorList": "items:[i]",
    "Tensor": """dtype:b storage_offset:i sizes:[i] dim_order:[B] requires_grad:? buffer:I allocation:Allocation
        layout:b dynamism:b extra:Extra""",
    "Allocation": "arena:I low:I high:I",
    "Extra": "mutable_segment:Q name:str is_external:b device:b device_index:b",
    # Instructions
    "Chain": "inputs:[i] outputs:[i] instructions:[Instruction] stack_traces:[Frames]",
    "Frames": "frames:[Frame]",
    "Frame": "file:str line:i function:str code:str",
    "Instruction": "call:AnyCall",
    "AnyCall": ("KernelCall", "DelegateCall", "MoveCall", "JumpFalseCall", "FreeCall"),
    "KernelCall": "operator:i args:[i]",
    "DelegateCall": "delegate:i args:[i] scratch:[Scratch]",
    "Scratch": "allocation:Allocation size:Q",
    "MoveCall": "source:i target:i",
    "JumpFalseCall": "condition:i destination:i",
    "FreeCall": "value:i",
}

DATA: Schema = {
    "Data": "version:I segments:[Segment] named_data:[NamedData]",
    "Segment": PROGRAM["Segment"],
    "NamedData": "key:str segment:I layout:Layout",
    "Layout": "dtype:b sizes:[i] dim_order:[B]",
}
