# shellcheck shell=bash
# Completion for opperf. Commands, options and operators come from the program itself.

_opperf() {
  local program=${1/#\~/$HOME} word=$2 previous=$3 command=run commands choices
  commands=$("$program" --help 2>/dev/null | awk 'tolower($0) ~ /^subcommands/ { on = 1 } on && /^  [a-z]/ { print $1 }')
  if ((COMP_CWORD > 1)) && grep -qxF -- "${COMP_WORDS[1]}" <<<"$commands"; then command=${COMP_WORDS[1]}; fi

  case $previous in
    -f | --output-format) choices='table json md csv html gbench junit bencher github mxnet-json mxnet-md' ;;
    --suite) choices='standard smoke mxnet llm llm-prompt llm-decode gpu large resnet18 bert' ;;
    --policy) choices='default shared-runner' ;;
    --provider | --baseline | --candidate) choices='native torch mxnet' ;;
    --dtype) choices='float32 float64 float16 bfloat16 float8_e4m3fn float8_e5m2 int8 uint8 int32 int64 bool' ;;
    --ctx) choices='cpu gpu' ;;
    --cache) choices='warm cold model' ;;
    --pass) choices='forward backward both' ;;
    --check) choices='auto full sampled off' ;;
    -p | --profiler) choices='native python wall' ;;
    --int64-tensor) choices='on off' ;;
    --on-inconclusive) choices='fail warn' ;;
    --category) choices=$("$program" list 2>/dev/null | awk 'NR > 1 && $3 ~ /^(yes|no)$/ { print $2 }' | sort -u) ;;
    -o | --output-file) choices='' ;;
    *)
      if [[ $word == -* ]]; then
        choices=$("$program" "$command" --help 2>/dev/null | grep -oE '^ +(-[a-z], *)?--[a-z0-9-]+' | sed 's/.*--/--/')
      elif [[ $command =~ ^(run|verify|gate|explain|compat|list|describe|new-plugin)$ ]]; then
        choices=$("$program" list 2>/dev/null | awk 'NR > 1 && $3 ~ /^(yes|no)$/ { print $1 }')
        ((COMP_CWORD > 1)) || choices+=" $commands"
      fi
      ;;
  esac
  mapfile -t COMPREPLY < <(compgen -W "${choices:-}" -- "$word")
}

# Where nothing fits, the shell offers files.
complete -o default -F _opperf opperf
