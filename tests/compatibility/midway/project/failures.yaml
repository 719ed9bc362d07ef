nodes:
  - {id: command, type: shell, run: sh call.sh command flaky 3, retry: {attempts: 3, delay: 1}}
  - {id: agent, type: agent, agent: writer, prompt: agent flaky 3, retry: {attempts: 3, delay: 1}}
  - id: other
    type: agent
    agent: broken
    prompt: other other.txt
    fallback: [{type: alternative_agent, agent: writer}]
  - id: spare
    type: agent
    agent: reader
    prompt: spare fail
    retry: 1
    fallback: [{type: default, defaultValue: nothing}]
  - id: person
    type: agent
    agent: reader
    prompt: person flaky 2
    retry: 1
    fallback: [{type: manual}]
  - {id: fatal, type: shell, run: sh call.sh fatal flaky 2}
outputs:
  said: ["{{ nodes.agent.output }}", "{{ nodes.other.output }}", "{{ nodes.spare.output }}"]
  other: "{{ nodes.other.status }}"
