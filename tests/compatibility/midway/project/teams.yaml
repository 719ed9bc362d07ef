nodes:
  - id: make
    type: collab
    pattern: supervisor
    task: Make three parts.
    config: {supervisor: {agentType: member}, workers: {agentTypes: [member]}}
  - id: vote
    type: collab
    pattern: consensus
    task: Ship it?
    config: {choices: [ship, wait], voters: {agentType: member, count: 3}}
outputs: {made: "{{ nodes.make.output.stopReason }}", agreed: "{{ nodes.vote.output.success }}"}
