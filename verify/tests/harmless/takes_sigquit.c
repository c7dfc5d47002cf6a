/* Native code that takes SIGQUIT for "quit now", as gunicorn and Celery do. As a library, it does so when a JVM loads
 * it. As a program, it first embeds the JVM whose library the argument names, and then answers each line of input. */
#include <dlfcn.h>
#include <jni.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

static void quit_now(int number) { _exit(96 + number); }

jint JNI_OnLoad(JavaVM *jvm, void *reserved) {
#ifndef LEAVE_SIGNALS_ALONE
    signal(SIGQUIT, quit_now);
#endif
    return JNI_VERSION_1_8;
}

int main(int count, char **arguments) {
    jint (*create)(JavaVM **, void **, void *) = dlsym(dlopen(arguments[1], RTLD_NOW), "JNI_CreateJavaVM");
    JavaVMInitArgs options = {.version = JNI_VERSION_1_8};
    JavaVM *jvm;
    void *env;
    if (create(&jvm, &env, &options) != JNI_OK) return 1;
    JNI_OnLoad(jvm, NULL);
    for (char line[80]; fgets(line, sizeof line, stdin); fflush(stdout)) puts("alive");
}
