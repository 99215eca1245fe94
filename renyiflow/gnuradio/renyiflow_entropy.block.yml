id: renyiflow_entropy
label: Renyi Entropy
category: '[renyiflow]'
flags: [python]

parameters:
- id: type
  label: Type
  dtype: enum
  options: [complex, float]
  option_attributes:
    iq: ['True', 'False']
  hide: part
- id: forgetting
  label: Forgetting
  dtype: real
  default: '0.002'
- id: window
  label: Window
  dtype: int
  default: '32'
- id: every
  label: Decimation
  dtype: int
  default: '1'
- id: scale
  label: Scale First
  dtype: bool
  default: 'False'
- id: vlen
  label: Channels
  dtype: int
  default: '1'
  hide: part

inputs:
- domain: stream
  dtype: ${ type }
  vlen: ${ vlen }

outputs:
- domain: stream
  dtype: float
  vlen: ${ vlen }

asserts:
- ${ 0 < forgetting <= 0.5 }

templates:
  imports: from renyiflow.gnuradio import hosting
  make: hosting.entropy(${type.iq}, ${vlen}, ${every}, ${scale}, window=${window}, forgetting=${forgetting})

documentation: |-
  Quadratic Renyi entropy in nats, over about the last 1/Forgetting samples. It reads NaN until
  the first estimate. For shape without level use Scale First.

file_format: 1
