id: renyiflow_divergence
label: Divergence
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
- id: reference
  label: Reference Recording
  dtype: file_open
- id: forgetting
  label: Forgetting
  dtype: real
  default: '0.002'
- id: every
  label: Decimation
  dtype: int
  default: '1'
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

templates:
  imports: from renyiflow.gnuradio import hosting
  make: hosting.divergence(${reference}, ${type.iq}, ${vlen}, ${every}, forgetting=${forgetting})

documentation: |-
  Cauchy-Schwarz divergence in nats, between about the last 1/Forgetting samples and a recording of
  what is normal. Name that recording for its format, such as normal.cf32 or normal.f32.

file_format: 1
